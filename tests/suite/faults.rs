//! A job that fails, is killed or has a rival leaves the old output, or a whole new one.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::support::{BINARY, Run, Scratch, project};

const TARGETS: [&str; 2] = ["out.csv", "out/"];

/// Every file and folder under `folder`, hidden ones too, with the files' bytes.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(snapshot(&path));
        }
        found.insert(path.clone(), std::fs::read(path).unwrap_or_default());
    }
    found
}

fn with_old_output(target: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.sql(&format!("COPY (SELECT 'old' AS job) TO '{target}'")).ok();
    scratch
}

/// Starts a job that has begun to write `target`, and goes on until its standard input is closed.
fn start_writing(scratch: &Scratch, job: &str, target: &str, options: &str) -> Child {
    let hidden = || scratch.list("").into_iter().filter(|name| name.starts_with('.')).count();
    let before = hidden();
    let sql = format!("COPY (SELECT '{job}' AS job FROM read_lines('/dev/stdin')) TO '{target}' ({options})");
    let mut command = scratch.program(BINARY);
    let mut child = command.args(["-c", &sql]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // More than the sample that is read before a job starts.
    child.stdin.as_mut().unwrap().write_all(format!("{}\n", "x".repeat(1023)).repeat(4096).as_bytes()).unwrap();
    let start = Instant::now();
    while hidden() == before {
        assert!(start.elapsed() < Duration::from_secs(60), "the job never claimed its output");
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

/// Runs mrsql under `inject.c`.
#[cfg(target_os = "linux")]
pub struct Injector {
    tools: Scratch,
    has_rename_flags: bool,
}

#[cfg(target_os = "linux")]
impl Injector {
    pub fn new(has_rename_flags: bool) -> Self {
        let tools = Scratch::new();
        Run::of(tools.program("cc").args(["-o", "inject"]).arg(project("tests/suite/inject.c"))).ok();
        Self { tools, has_rename_flags }
    }

    pub fn run(&self, scratch: &Scratch, fault: &str, step: usize, args: &[&str]) -> Run {
        let mut command = scratch.program(self.tools.path("inject").to_str().unwrap());
        command.envs((!self.has_rename_flags).then_some(("NO_RENAME_FLAGS", "1")));
        Run::of(command.args([fault, &step.to_string(), BINARY]).args(args))
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_is_synced_around_its_commit_if_it_replaces_data_or_the_setting_says_so() {
    let injector = Injector::new(true);
    for target in TARGETS {
        let scratch = Scratch::new();
        let calls = |durable: &str, path: &str| {
            let sql = format!("SET durable = '{durable}'; COPY (SELECT 1) TO '{path}{target}' (OVERWRITE true)");
            let trace = injector.run(&scratch, "trace", 0, &["-c", &sql]).stderr;
            let mut calls: Vec<_> = trace.lines().filter(|kind| !["create", "remove"].contains(kind)).collect();
            calls.dedup();
            calls[calls.iter().rposition(|kind| *kind == "write").unwrap()..].join(" ")
        };
        let (quick, durable) = ("write rename", "write sync rename sync");
        assert_eq!(
            [calls("auto", ""), calls("auto", ""), calls("false", ""), calls("true", "new-")],
            [quick, durable, quick, durable]
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_at_each_write_in_turn_is_reported_and_changes_nothing() {
    let injector = Injector::new(true);
    for (target, options) in
        [("out.csv", "FORMAT csv"), ("out/", "OVERWRITE true"), ("out/", "OVERWRITE true, PARTITION_BY (k)")]
    {
        let query = "SELECT range % 2 AS k, repeat(range::VARCHAR, 80) AS text FROM range(1500) ORDER BY text";
        let sql = format!("COPY ({query}) TO '{target}' ({options})");
        let mut causes = BTreeMap::new();
        // On two threads the number of spills varies between runs, so a sweep may step past the output's writes.
        for threads in ["--threads=1", "--threads=2"] {
            let scratch = with_old_output(target);
            let old = snapshot(&scratch.path(""));
            for write in 0.. {
                let args = ["--memory=1MiB", threads, "--reducers=2", "--temp-dir=.", "-c", &sql];
                let run = injector.run(&scratch, "write", write, &args);
                if !run.stderr.contains("injected") {
                    run.ok();
                    break;
                }
                run.fails(1, &["No space left on device", "hint: "]);
                assert!(snapshot(&scratch.path("")) == old, "write {write} to {target} left a trace");
                let cause =
                    ["cannot spill to", "cannot write 'out"].into_iter().find(|cause| run.stderr.contains(cause));
                *causes.entry(cause.expect(&run.stderr)).or_insert(0) += 1;
            }
            assert_eq!(scratch.sql(&format!("SELECT count(*) AS n FROM '{target}'")).ok(), "n\n1500\n");
        }
        assert_eq!(causes.len(), 2, "{causes:?}");
    }
}

#[test]
fn a_bad_last_row_changes_nothing() {
    for target in TARGETS {
        let scratch = with_old_output(target);
        let old = snapshot(&scratch.path(""));
        let query = "SELECT (CASE WHEN range = 49999 THEN 'last' ELSE '1' END)::INTEGER FROM range(50000)";
        let sql = format!("COPY ({query}) TO '{target}' (OVERWRITE true)");
        scratch.mrsql(&["--memory=1MiB", "-c", &sql]).fails(1, &["'last'"]);
        assert_eq!(snapshot(&scratch.path("")), old);
    }
}

#[test]
fn a_signal_that_can_be_caught_changes_nothing() {
    for (target, signal, status) in [("out.csv", "INT", 130), ("out/", "INT", 130), ("out/", "TERM", 143)] {
        let scratch = with_old_output(target);
        let old = snapshot(&scratch.path(""));
        let mut child = start_writing(&scratch, "new", target, "OVERWRITE true");
        let _input = child.stdin.take();
        scratch.shell(&format!("kill -{signal} {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!(snapshot(&scratch.path("")), old);
    }
}

#[test]
fn the_next_job_clears_what_a_killed_one_left() {
    for target in TARGETS {
        let scratch = with_old_output(target);
        let mut child = start_writing(&scratch, "killed", target, "OVERWRITE true");
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(scratch.sql(&format!("FROM '{target}'")).ok(), "job\nold\n");
        assert_eq!(scratch.list("").len(), 2);
        scratch.sql(&format!("COPY (SELECT 1) TO '{target}' (OVERWRITE true)")).ok();
        assert_eq!(scratch.list(""), [target.trim_end_matches('/')]);
    }
}

#[test]
fn of_two_jobs_on_one_path_the_last_to_finish_replaces_the_other_or_fails() {
    for (target, options, status, winner) in [
        ("out.csv", "FORMAT csv", 0, "slow"),
        ("out.csv", "OVERWRITE false", 1, "quick"),
        ("out/", "OVERWRITE true", 0, "slow"),
        ("out/", "FORMAT parquet", 1, "quick"),
    ] {
        let scratch = Scratch::new();
        let mut slow = start_writing(&scratch, "slow", target, options);
        let quick = format!("COPY (SELECT 'quick' AS job FROM range(9) ORDER BY range) TO '{target}'");
        scratch.mrsql(&["--reducers=3", "-c", &quick]).ok();
        assert_eq!(slow.wait().unwrap().code(), Some(status), "{target} ({options})");
        assert_eq!(scratch.sql(&format!("SELECT DISTINCT job FROM '{target}'")).ok(), format!("job\n{winner}\n"));
        assert_eq!(scratch.list("").len(), 1);
    }
}

#[test]
fn a_query_may_write_over_its_own_input() {
    for target in TARGETS {
        let sql =
            format!("COPY (SELECT job || 'er' AS job FROM '{target}') TO '{target}' (OVERWRITE true); FROM '{target}'");
        assert_eq!(with_old_output(target).sql(&sql).ok(), "job\nolder\n");
    }
}
