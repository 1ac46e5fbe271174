//! Runs every map and reduce task from its serialized job, with only bytes between them, and holds
//! the outcome to that of one machine. A small memory limit makes many tasks of little data.

mod pipes;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use tempfile::TempDir;

use self::pipes::Pipes;
use super::Cluster;
use crate::context::{Context, lock};
use crate::counters::Profile;
use crate::data::{Batch, Column, Value};
use crate::error::{ErrorKind, Result};
use crate::session::{Consumer, ConsumerSink, Destination, Engine, Script};
use crate::settings::Settings;
use crate::shuffle::Partitioner;
use crate::sink::Sink;
use crate::sql;

const ROWS: usize = 12_000;

#[derive(Clone, Default)]
struct Table(Arc<Mutex<Vec<Vec<Value>>>>);

impl Consumer for Table {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let row = |row| batch.columns.iter().map(|column| Value::at(column, row)).collect();
        lock(&self.0).extend((0..batch.rows).map(row));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn can_restart(&self) -> bool {
        true
    }
}

impl Destination for Table {
    fn sink(&mut self, _: &[Column], _: &Context) -> Result<Box<dyn Sink>> {
        lock(&self.0).clear();
        Ok(Box::new(ConsumerSink::new(self.clone())))
    }
}

struct Outcome {
    rows: Vec<Vec<Value>>,
    profile: Profile,
}

fn execute(engine: &mut Engine, script: &str) -> Result<Outcome> {
    let (mut table, mut profile) = (Table::default(), Profile::default());
    for piece in sql::split(script) {
        profile = engine.run(Script::unnamed(script), piece, &mut table)?.profiles.pop().unwrap_or_default();
    }
    Ok(Outcome { rows: std::mem::take(&mut lock(&table.0)), profile })
}

/// Two sessions, one on a cluster, with the same rows as `t` (CSV) and `p` (Parquet), and a small table `d`.
struct Pair {
    local: Engine,
    cluster: Engine,
    log: Arc<Mutex<Vec<(usize, usize)>>>,
    folder: TempDir,
}

impl Pair {
    fn new() -> Self {
        let (folder, pipes) = (tempfile::tempdir().unwrap(), Pipes::default());
        let mut text = String::from("id,k,hot,word,x\n");
        for id in 0..ROWS {
            let (k, word) = (id * 7919 % 1013, id * id % 211);
            let (hot, x) =
                (if id % 4 > 0 { 5 } else { id % 11 }, if id % 9 > 0 { (id % 97).to_string() } else { "".into() });
            writeln!(text, "{id},{k},{hot},a long enough word {word},{x}").unwrap();
        }
        std::fs::write(folder.path().join("t.csv"), text).unwrap();
        let (log, engine) = (pipes.log.clone(), || Engine::new(Settings::default()));
        let cluster = Engine { cluster: Some(Cluster(Box::new(pipes))), ..engine() };
        let mut pair = Self { local: engine(), cluster, log, folder };
        let copy = pair.placed("COPY (FROM '$/t.csv') TO '$/p.parquet' (ROW_GROUP_SIZE 1000)");
        execute(&mut pair.local, &copy).unwrap();
        pair.both(
            "SET memory_limit = '1MiB'; SET threads = 2; CREATE VIEW t AS FROM '$/t.csv';
             CREATE VIEW p AS FROM '$/p.parquet'; CREATE VIEW d AS SELECT range * 3 AS k, 'n' || range AS name FROM range(40)",
        );
        pair
    }

    fn placed(&self, script: &str) -> String {
        script.replace("$/", &format!("{}/", self.folder.path().display()))
    }

    /// `SIDE` in the script differs between the two.
    fn try_both(&mut self, script: &str) -> [Result<Outcome>; 2] {
        let script = self.placed(script);
        lock(&self.log).clear();
        [(&mut self.local, "local"), (&mut self.cluster, "cluster")]
            .map(|(engine, side)| execute(engine, &script.replace("SIDE", side)))
    }

    fn both(&mut self, script: &str) -> [Outcome; 2] {
        self.try_both(script).map(|outcome| outcome.unwrap_or_else(|error| panic!("{script}: {error}")))
    }

    fn agree(&mut self, is_ordered: bool, queries: &[&str]) {
        for query in queries {
            let [mut local, mut cluster] = self.both(query).map(|outcome| outcome.rows);
            if !is_ordered {
                local.sort();
                cluster.sort();
            }
            let first = local.iter().zip(&cluster).find(|(local, cluster)| local != cluster);
            assert!(local == cluster, "{query}: {} and {} rows, first {first:?}", local.len(), cluster.len());
            assert!(lock(&self.log).len() > 1, "{query} ran as one task");
        }
    }

    /// Each case is settings, a query and options.
    fn write_alike(&mut self, cases: &[(&str, &str, &str)]) {
        for (settings, query, options) in cases {
            self.both(&format!(
                "RESET reducers; {settings}; COPY ({query}) TO '$/SIDE/' (FORMAT csv, OVERWRITE true {options})"
            ));
            let [local, cluster] = ["local", "cluster"].map(|side| files(&self.folder.path().join(side)));
            assert_eq!(Vec::from_iter(local.keys()), Vec::from_iter(cluster.keys()), "{query}");
            for (name, text) in local.iter().rev() {
                assert!(*text == cluster[name], "{query}: {name} has {} and {} bytes", text.len(), cluster[name].len());
            }
        }
    }
}

fn files(folder: &Path) -> BTreeMap<String, String> {
    let paths = glob::glob(&format!("{}/**/*", folder.display())).unwrap().flatten().filter(|path| path.is_file());
    let entry = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let timeless = text.split_inclusive('\n').filter(|line| !line.contains("\"modified_ns\":")).collect();
        (path.strip_prefix(folder).unwrap().display().to_string(), timeless)
    };
    paths.map(entry).collect()
}

#[test]
fn maps_and_sorts_give_the_same_rows_in_the_same_order() {
    Pair::new().agree(
        true,
        &[
            "FROM t",
            "SELECT id, unnest(string_split(word, ' ')) FROM p WHERE k < 50",
            "SELECT id FROM t WHERE k = 1 UNION ALL VALUES (-1) UNION ALL SELECT k FROM p WHERE x = 3",
            "FROM t ORDER BY word DESC, x NULLS FIRST",
            "SELECT id, [k, x], {'w': word} FROM p ORDER BY hot",
            "FROM p WHERE k < 0 ORDER BY word",
            "FROM p ORDER BY k LIMIT 30 OFFSET 5",
            "FROM t LIMIT 10 OFFSET 7000",
            "SELECT id + 1 FROM (FROM t LIMIT 9000) WHERE k < 20 ORDER BY x",
            "SET reducers = 5; FROM t DISTRIBUTE BY word SORT BY k",
            "SET partition_hash = 'hadoop'; FROM p CLUSTER BY word",
            "FROM p DISTRIBUTE BY reducer(k % 3)",
            "SELECT k, count(*) AS n FROM p GROUP BY k DISTRIBUTE BY k SORT BY n, k",
        ],
    );
}

#[test]
fn groups_and_windows_give_the_same_rows() {
    let mut pair = Pair::new();
    pair.agree(
        false,
        &[
            "SELECT word, count(*), sum(x), min(id), first(k), last(k) FROM t GROUP BY word",
            "SELECT count(*), avg(x), max(word) FROM p",
            "SELECT count(*), sum(x) FROM p WHERE k < 0",
            "SELECT hot, median(x), count(DISTINCT k), list(id) FROM p GROUP BY hot",
            "SELECT hot, x, count(*) FROM p GROUP BY ROLLUP (hot, x)",
            "SELECT id, sum(x) OVER (PARTITION BY word ORDER BY k), rank() OVER (PARTITION BY hot ORDER BY k) FROM t",
            "SELECT id, lag(id) OVER (ORDER BY k) FROM p",
            "SELECT id, count(*) OVER () FROM p",
            "FROM p QUALIFY row_number() OVER (PARTITION BY hot ORDER BY x DESC) <= 3",
            "SELECT k FROM p EXCEPT SELECT x FROM t",
        ],
    );
    pair.agree(
        true,
        &[
            "SELECT k, sum(x) FROM t GROUP BY k ORDER BY k DESC",
            "SELECT word, median(id) FROM p GROUP BY word ORDER BY word",
            "SELECT n, count(*) FROM (SELECT k, count(x) AS n FROM p GROUP BY k) GROUP BY n ORDER BY 2, 1",
        ],
    );
}

#[test]
fn joins_give_the_same_rows_broadcast_or_shuffled() {
    let mut pair = Pair::new();
    pair.agree(
        false,
        &[
            "SELECT id, name FROM p JOIN d USING (k)",
            "SELECT id, name FROM (FROM p WHERE k > 50 AND x < 9) FULL JOIN d USING (k)",
            "SELECT count(*) FROM p, d WHERE p.k < d.k",
            "SELECT t.word, p.word FROM t JOIN p ON t.id = p.id + 100",
            "SELECT a.word, b.word FROM p a FULL JOIN p b ON a.id = 2 * b.id AND a.x < 50",
            "SELECT id, id NOT IN (SELECT x * 100 FROM t), k IN (SELECT k FROM d) FROM p",
            "WITH s AS MATERIALIZED (SELECT k, sum(id) AS n FROM p GROUP BY k) SELECT k FROM s WHERE n > (SELECT avg(n) FROM s)",
            "CREATE TABLE kept AS FROM t WHERE k < 500; SELECT kept.word, p.x FROM kept JOIN p USING (id) WHERE kept.x > 3",
        ],
    );
    let mut partitioner = |query| pair.both(query)[1].profile.stages[0].partitioner.clone();
    assert_eq!(partitioner("SELECT id, name FROM p JOIN d USING (k)"), "none");
    assert_eq!(partitioner("SELECT t.word, p.word FROM t JOIN p USING (id)"), "hash");
}

#[test]
fn sorted_parts_are_cut_where_one_machine_cuts_them() {
    Pair::new().write_alike(&[
        ("SET reducers = 7", "FROM t ORDER BY word, x DESC", ""),
        ("SET reducers = 3", "FROM p ORDER BY id", ""),
        ("SET reducers = 6", "FROM p ORDER BY hot", ""),
        ("SET reducers = 6", "FROM p ORDER BY hot", ", SPLIT_TIES true"),
        ("SET reducers = 9", "FROM p WHERE id % 3000 = 0 ORDER BY k", ""),
        ("SET reducers = 2", "FROM p WHERE k < 0 ORDER BY k", ""),
        ("SET reducers = 4", "SELECT k, median(x) FROM p GROUP BY k ORDER BY k", ""),
        ("SET reducers = 4", "FROM p ORDER BY k LIMIT 500", ""),
        ("", "FROM p ORDER BY k", ", SPLITS [100, 900]"),
        ("", "FROM p ORDER BY k", ""),
    ]);
}

#[test]
fn other_parts_are_the_same_files() {
    let mut pair = Pair::new();
    pair.write_alike(&[
        ("SET reducers = 4", "SELECT word, count(*) FROM t GROUP BY word", ""),
        ("SET reducers = 5", "FROM p DISTRIBUTE BY reducer(k % 3) SORT BY x", ""),
        ("SET reducers = 3", "FROM p CLUSTER BY k LIMIT 5000", ""),
        ("SET reducers = 3", "FROM p ORDER BY k", ", PARTITION_BY (hot)"),
        ("", "FROM p", ", PARTITION_BY (hot)"),
        ("", "FROM p WHERE x > 3", ""),
    ]);
    pair.both("SET reducers = 3; COPY (SELECT id, t.word, p.x FROM t JOIN p USING (id)) TO '$/joined-SIDE/'");
    pair.agree(
        false,
        &["SELECT * EXCLUDE filename, right(filename, 15) FROM read_parquet('$/joined-SIDE/', filename = true)"],
    );
}

#[test]
fn random_rows_are_the_same_in_every_reading() {
    let mut pair = Pair::new();
    pair.both("SET reducers = 4; COPY (SELECT id, random() AS r FROM p ORDER BY random()) TO '$/SIDE/'");
    pair.agree(true, &["SELECT count(*), count(DISTINCT id), count(DISTINCT r) FROM '$/SIDE/'"]);
}

#[test]
fn counters_count_each_task_once() {
    let mut pair = Pair::new();
    for query in [
        "SET reducers = 3; COPY (FROM t WHERE x > 5 ORDER BY k) TO '$/SIDE/'",
        "SET combiner = false; SELECT word, count(*) FROM p GROUP BY word",
        "SELECT id FROM t WHERE k < 100",
    ] {
        let [local, cluster] = pair.both(query).map(|outcome| {
            let rows = |stage: crate::StageProfile| {
                let records = stage.counters.named().into_iter().take(6).map(|(_, count)| count).collect::<Vec<_>>();
                (stage.partitioner, stage.partition_rows, stage.boundaries, records)
            };
            outcome.profile.stages.into_iter().map(rows).collect::<Vec<_>>()
        });
        assert_eq!(local, cluster, "{query}");
    }
}

#[test]
fn a_limit_runs_only_the_tasks_that_it_needs() {
    let mut pair = Pair::new();
    assert_eq!(pair.both("FROM t LIMIT 3")[1].rows.len(), 3);
    assert_eq!(*lock(&pair.log), [(0, 0)]);
}

#[test]
fn a_failure_is_the_same_and_leaves_nothing() {
    let mut pair = Pair::new();
    let failed = pair.try_both(
        "SET reducers = 3; COPY (SELECT (id || if(id > 5000, 'x', ''))::INT FROM t CLUSTER BY 1) TO '$/SIDE/'",
    );
    let [local, cluster] = failed.map(|outcome| outcome.err().unwrap().to_string());
    assert!(local.contains("5001x") && local == cluster, "{cluster}");
    assert_eq!(std::fs::read_dir(pair.folder.path()).unwrap().count(), 2);
}

#[test]
fn a_late_value_widens_its_column_and_skipped_rows_add_up() {
    let mut pair = Pair::new();
    let rows = |odd: &str| {
        (0..100_000).map(|id| format!("{id}{}\n", if id % 40_000 == 39_999 { odd } else { "" })).collect::<String>()
    };
    std::fs::write(pair.folder.path().join("late.csv"), format!("n\n{}", rows(".5"))).unwrap();
    std::fs::write(pair.folder.path().join("bad.csv"), format!("n\n{}", rows(",1"))).unwrap();
    pair.agree(
        true,
        &["SELECT sum(n) FROM '$/late.csv'", "SELECT sum(n) FROM read_csv('$/bad.csv', ignore_errors = true)"],
    );
    let notices = pair.cluster.take_notices();
    assert!(notices.len() == 1 && notices[0].ends_with("skipped 2 rows"), "{notices:?}");
}

#[test]
fn registered_code_is_refused_by_name() {
    struct First;
    impl Partitioner for First {
        fn partition(&self, keys: &[ArrayRef], _: usize) -> Result<Vec<usize>> {
            Ok(vec![0; keys[0].len()])
        }
    }
    let mut pair = Pair::new();
    pair.cluster.catalog.register_partitioner("all_first", Arc::new(First));
    let error = execute(&mut pair.cluster, "SET reducers = 2; FROM p DISTRIBUTE BY all_first(k)").err().unwrap();
    assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("'all_first'"), "{error}");
}

#[test]
fn scripts_get_the_same_rows_and_write_the_same_parts() {
    let mut pair = Pair::new();
    (pair.local.catalog.allows_scripts, pair.cluster.catalog.allows_scripts) = (true, true);
    let reducer = "echo $mapreduce_task_partition $mapreduce_job_reduces; echo reporter:counter:a,b,1 >&2; cksum";
    std::fs::write(pair.folder.path().join("reducer.sh"), reducer).unwrap();
    pair.both("ADD FILE '$/reducer.sh'");
    let mapped = "SELECT TRANSFORM (word, id) USING 'tr a-z A-Z' AS (word, id INT) FROM t";
    let reduced = |ending| format!("SELECT TRANSFORM (*) USING 'sh reducer.sh' AS (x) FROM ({mapped} {ending})");
    pair.agree(true, &[mapped, &reduced("ORDER BY word"), &reduced("ORDER BY id DESC LIMIT 10")]);
    pair.write_alike(&[
        ("SET reducers = 4", &reduced("CLUSTER BY word"), ""),
        ("SET reducers = 3", &reduced("ORDER BY word, id DESC"), ""),
        ("SET reducers = 3", &format!("{mapped} SORT BY word"), ""),
        ("SET reducers = 5", &reduced("DISTRIBUTE BY reducer(id % 3) SORT BY word"), ""),
    ]);
    for outcome in pair.both(&reduced("CLUSTER BY word")) {
        let counts = outcome.profile.stages.iter().filter_map(|stage| stage.counters.scripts.get("a.b"));
        assert_eq!(counts.sum::<i64>(), 5);
    }
    let failed = pair.try_both("SELECT TRANSFORM (id) USING 'echo no model >&2; exit 7' FROM p");
    assert!(failed.into_iter().all(|outcome| outcome.is_err_and(|error| error.message().contains("status 7"))));
}
