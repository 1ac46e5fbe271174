//! A commit that changes part of a folder is whole, whichever of its steps is killed or fails.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use crate::faults::Injector;
use crate::support::{Run, Scratch};

/// The rows of each day and job.
type Rows = BTreeMap<(u32, u32), u32>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Append,
    Rerun,
    /// Straight to the first day's folder.
    RerunOneDay,
    /// Reads the days, and writes them back.
    Compact,
    Overwrite,
}

#[derive(Debug, Clone)]
struct Job {
    kind: Kind,
    number: u32,
    days: Vec<u32>,
}

impl Job {
    fn sql(&self) -> String {
        let Self { number, days, .. } = self;
        let rows = format!("SELECT day, {number} AS job, range AS id FROM range(4), unnest({days:?}) AS days(day)");
        let to_lake = |rows: &str, option: &str| format!("COPY ({rows}) TO 'lake/' (PARTITION_BY (day), {option})");
        match self.kind {
            // Two files for each day.
            Kind::Append => format!("SET reducers = 2; {}", to_lake(&format!("{rows} ORDER BY id"), "APPEND")),
            Kind::Rerun => to_lake(&rows, "OVERWRITE_PARTITIONS"),
            Kind::RerunOneDay => format!("COPY ({rows} WHERE day = {0}) TO 'lake/day={0}/' (OVERWRITE)", days[0]),
            Kind::Compact => {
                to_lake(&format!("FROM 'lake/' WHERE list_contains({days:?}, day)"), "OVERWRITE_PARTITIONS")
            }
            Kind::Overwrite => to_lake(&rows, "OVERWRITE"),
        }
    }

    fn applied_to(&self, old: &Rows) -> Rows {
        let days = &self.days[..if self.kind == Kind::RerunOneDay { 1 } else { self.days.len() }];
        let mut rows = old.clone();
        match self.kind {
            Kind::Compact => return rows,
            Kind::Append => {}
            Kind::Overwrite => rows.clear(),
            Kind::Rerun | Kind::RerunOneDay => rows.retain(|(day, _), _| !days.contains(day)),
        }
        days.iter().for_each(|&day| *rows.entry((day, self.number)).or_default() += 4);
        rows
    }
}

fn parse(lines: &str) -> Rows {
    let row = |line: &str| {
        let cells: Vec<u32> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        ((cells[0], cells[1]), cells[2])
    };
    lines.lines().map(row).collect()
}

fn summary(path: &str) -> String {
    format!("SELECT day, job, count(*) FROM '{path}' GROUP BY ALL")
}

/// The folder's rows, which a wildcard and the folder of one day must agree with.
#[track_caller]
fn read(scratch: &Scratch) -> Rows {
    let sql = ["lake/", "lake/*/*.parquet", "lake/day=1/"].map(summary).join("; SELECT 'next'; ");
    let run = scratch.mrsql(&["--no-header", "-c", &sql]);
    assert_eq!(run.stderr, "");
    let [all, matched, mut first] = run.stdout.split("next\n").map(parse).collect::<Vec<_>>().try_into().unwrap();
    first.extend(all.iter().filter(|((day, _), _)| *day != 1));
    assert_eq!((&all, &all), (&matched, &first));
    all
}

/// Days 1 and 2, in two files each.
fn lake() -> (Scratch, Rows) {
    let (scratch, job) = (Scratch::new(), Job { kind: Kind::Append, number: 0, days: vec![1, 2] });
    scratch.sql(&job.sql()).ok();
    (scratch, job.applied_to(&Rows::new()))
}

/// Checks that the folder holds what the job's exit status says, and returns that.
#[track_caller]
fn outcome(scratch: &Scratch, run: &Run, job: &Job, old: &Rows) -> Rows {
    let (rows, new) = (read(scratch), job.applied_to(old));
    let is_right = match run.status {
        Some(0) => rows == new,
        Some(1) => rows == *old && run.stderr.contains("free some space"),
        Some(137) => rows == new || rows == *old,
        _ => false,
    };
    assert!(is_right, "{job:?} on {old:?} gave {rows:?}: {run:?}");
    rows
}

fn sweep(fault: &str, kind: Kind, has_rename_flags: bool) {
    let (injector, job) = (Injector::new(has_rename_flags), Job { kind, number: 1, days: vec![2, 3, 1] });
    let next = Job { kind: Kind::Append, number: 2, days: vec![2] };
    let mut outcomes = Vec::new();
    for step in 0.. {
        let (scratch, old) = lake();
        let run = injector.run(&scratch, fault, step, &["--threads=1", "-c", &job.sql()]);
        let rows = outcome(&scratch, &run, &job, &old);
        outcomes.push(rows == old);
        // The next job loses nothing, and clears what is left.
        scratch.sql(&next.sql()).ok();
        assert_eq!(read(&scratch), next.applied_to(&rows), "step {step}");
        assert_eq!(scratch.list(""), ["lake"], "step {step}");
        assert_eq!(scratch.list("lake")[..3], ["_SUCCESS", "_manifest.json", "day=1"], "step {step}");
        if !run.stderr.contains("injected") {
            break;
        }
    }
    assert!(outcomes.iter().filter(|&&is_old| is_old).count() > 10 && outcomes.last() == Some(&false));
}

#[test]
fn an_append_that_is_killed_at_each_step_in_turn() {
    sweep("kill", Kind::Append, true);
}

#[test]
fn a_rerun_that_is_killed_at_each_step_in_turn() {
    sweep("kill", Kind::Rerun, true);
}

#[test]
fn a_rerun_that_is_killed_where_names_cannot_be_exchanged() {
    sweep("kill", Kind::Rerun, false);
}

#[test]
fn a_rerun_with_each_step_failing_in_turn() {
    sweep("fail", Kind::Rerun, true);
}

#[test]
fn a_write_to_one_partition_with_the_disk_full_from_each_step_on() {
    sweep("full", Kind::RerunOneDay, true);
}

/// A fault may also strike while a job undoes the commit of the one before.
#[test]
fn random_jobs_and_faults_agree_with_a_model() {
    let injectors = [Injector::new(true), Injector::new(false)];
    for seed in 0..2 {
        let (mut random, (scratch, mut rows)) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), lake());
        for number in 1..60 {
            use Kind::*;
            let kinds = [Append, Append, Rerun, Rerun, RerunOneDay, Compact, Overwrite];
            // Without an exchange, a whole folder is missing for a moment.
            let kind = kinds[random.random_range(0..kinds.len() - usize::from(seed))];
            let mut days: Vec<_> = (2..6).filter(|_| random.random_bool(0.4)).collect();
            days.extend((days.is_empty() || kind == Overwrite || random.random_bool(0.3)).then_some(1));
            let (job, fault) =
                (Job { kind, number, days }, ["kill", "kill", "fail", "full"][random.random_range(0..4)]);
            let args = ["--threads=1", "-c", &job.sql()];
            let run = injectors[usize::from(seed)].run(&scratch, fault, random.random_range(0..60), &args);
            rows = outcome(&scratch, &run, &job, &rows);
        }
    }
}

#[test]
fn rivals_lose_no_rows_and_a_reader_sees_only_whole_jobs() {
    let (scratch, old) = lake();
    let job = |number: u32| Job {
        kind: if number.is_multiple_of(3) { Kind::Compact } else { Kind::Append },
        number,
        days: vec![1, 2],
    };
    std::thread::scope(|scope| {
        let scratch = &scratch;
        let start = |first: u32| {
            scope.spawn(move || (first..first + 4).for_each(|number| drop(scratch.sql(&job(number).sql()).ok())))
        };
        let writers = [1, 5, 9].map(start);
        while !writers.iter().all(|writer| writer.is_finished()) {
            let run = scratch.mrsql(&["--no-header", "-c", &summary("lake/")]);
            let rows = parse(&run.stdout);
            let is_whole = rows.iter().all(|(&(day, job), &count)| count == 4 && rows.contains_key(&(3 - day, job)));
            assert!(is_whole && !rows.is_empty() || run.status == Some(1), "{run:?}");
        }
    });
    assert_eq!(read(&scratch), (1..13).fold(old, |rows, number| job(number).applied_to(&rows)));
}

/// The lake as a rerun leaves it that is killed with one of two days in place.
fn half_committed_lake() -> (Scratch, Rows) {
    let (injector, job) = (Injector::new(true), Job { kind: Kind::Rerun, number: 1, days: vec![1, 2] });
    let killed = (0..200).map(|step| {
        let (scratch, old) = lake();
        injector.run(&scratch, "kill", step, &["--threads=1", "-c", &job.sql()]);
        (scratch, old)
    });
    killed.into_iter().find(|(scratch, _)| scratch.list("lake/day=1").len() == 1).unwrap()
}

#[test]
fn a_killed_commit_is_undone_through_a_wildcard_and_never_through_a_copy() {
    let (scratch, old) = half_committed_lake();
    scratch.shell("cp -r lake copy").ok();
    scratch.sql("FROM 'copy/'").fails(1, &["killed while it committed", "_journal.json"]);
    assert_eq!(parse(&scratch.mrsql(&["--no-header", "-c", &summary("l*/*/*.parquet")]).ok()), old);
    assert_eq!(read(&scratch), old);
}

#[test]
fn a_compaction_that_an_append_overtakes_starts_again() {
    let (scratch, old) = lake();
    let append = Job { kind: Kind::Append, number: 1, days: vec![1] };
    scratch.write("append.sql", append.sql());
    // The compaction has listed the lake by the time that it reads the pipe, which ends only after the append.
    let compact = "COPY (FROM 'lake/' AS lake SEMI JOIN read_csv('/dev/stdin') AS days USING (day)) \
        TO 'lake/' (PARTITION_BY (day), OVERWRITE_PARTITIONS)";
    let days = "echo day; yes 1 | head -n 100000; mrsql -f append.sql";
    scratch.shell(&format!("({days}) | mrsql -c \"{compact}\"")).ok();
    assert_eq!((read(&scratch), scratch.list("lake/day=1").len()), (append.applied_to(&old), 1));
}

#[test]
fn a_journal_cannot_reach_outside_its_folder() {
    for path in ["../kept.txt", "link/kept.txt"] {
        let (scratch, _) = lake();
        scratch.write("kept.txt", "kept");
        scratch.write(".lake.mrsql-12345678/old-0", "planted");
        std::os::unix::fs::symlink("..", scratch.path("lake/link")).unwrap();
        let inode = scratch.path("lake").metadata().unwrap().ino();
        let steps = json!([{"path": path, "new": null}]);
        let journal = json!({"inode": inode, "staging": "../.lake.mrsql-12345678", "steps": steps});
        scratch.write("lake/_journal.json", journal.to_string());
        scratch.sql(&Job { kind: Kind::Rerun, number: 1, days: vec![1] }.sql()).fails(1, &["out of the folder"]);
        assert_eq!(scratch.read("kept.txt"), "kept");
    }
}
