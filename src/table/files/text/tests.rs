use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::context::Context;
use crate::data::{Scalar, Value};
use crate::error::Result;
use crate::expr::format;
use crate::memory::KIB;
use crate::table::Tables;
use crate::table::source::{Scan, ScanOptions};

/// Reads a file as a session would, in small blocks and tasks, from a scan that has been through JSON.
fn read(name: &str, bytes: &[u8], task_bytes: usize) -> Result<Vec<String>> {
    let (folder, tables, context) = (tempfile::tempdir().unwrap(), Tables::default(), Context::for_test(64 * KIB));
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let attempt = || -> Result<Vec<String>> {
        let source = tables.open(None, &[path.display().to_string()], &[], &context)?;
        let scan = Scan { source: source.clone(), columns: (0..source.columns().len()).collect(), filter: None };
        let scan: Scan = serde_json::from_slice(&serde_json::to_vec(&scan).unwrap()).unwrap();
        let tasks = scan.open(&ScanOptions {
            context: context.clone(),
            task_bytes,
            dynamic_filters: Vec::new(),
            key_sets: Vec::new(),
        })?;
        let (mut worker, mut rows) = (tasks.worker(), Vec::new());
        for task in 0.. {
            let exists = worker.run(task, &mut |batch| {
                let cell = |row, at: usize| {
                    format::scalar(&Scalar::new(
                        Value::at(&batch.columns[at], row),
                        source.columns()[at].data_type.clone(),
                    ))
                };
                let line = |row| (0..batch.columns.len()).map(|at| cell(row, at)).collect::<Vec<_>>().join("|");
                rows.extend((0..batch.rows).map(line));
                Ok(())
            })?;
            if !exists {
                break;
            }
        }
        Ok(rows)
    };
    loop {
        match attempt() {
            Err(error) if tables.revise(&error, "") => {}
            outcome => return outcome,
        }
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn notes() -> impl Strategy<Value = Vec<String>> {
    let note = prop_oneof![6 => "[a-zé]{1,30}", 3 => "n[a,\"\r\n]{0,30}", 1 => "(7,fake\n){20,120}"];
    prop::collection::vec(note, 1..60)
}

fn numbered(notes: &[String]) -> Vec<String> {
    notes.iter().enumerate().map(|(id, note)| format!("{id}|{note}")).collect()
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn csv_rows_survive_splits_and_streams(notes in notes(), end in "\n|\r\n|\r", is_ended: bool, task_bytes in 1..2000usize) {
        let rows = notes.iter().enumerate().map(|(id, note)| match note.contains([',', '"', '\r', '\n']) {
            true => format!("{end}{id},\"{}\"", note.replace('"', "\"\"")),
            false => format!("{end}{id},{note}"),
        });
        let text = format!("id,note{}{}", rows.collect::<String>(), if is_ended { &end } else { "" });
        prop_assert_eq!(read("t.csv", text.as_bytes(), task_bytes).unwrap(), numbered(&notes));
        prop_assert_eq!(read("t.csv.gz", &gzip(&text), task_bytes).unwrap(), numbered(&notes));
    }

    #[test]
    fn json_rows_survive_splits_and_streams(notes in notes(), task_bytes in 1..2000usize) {
        let objects: Vec<_> = notes.iter().enumerate().map(|(id, note)| serde_json::json!({"id": id, "note": note})).collect();
        let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
        let sequence: String = objects.iter().map(|object| format!("{object:#}")).collect();
        let array = serde_json::Value::from(objects);
        for text in [lines, sequence, format!("{array}"), format!("{array:#}")] {
            prop_assert_eq!(read("t.json", text.as_bytes(), task_bytes).unwrap(), numbered(&notes));
        }
    }

    #[test]
    fn a_json_array_that_is_cut_short_is_refused(length in 1..400usize) {
        let text = format!("[\n{}{{\"a\": 1}}\n]", "{\"a\": [1]},\n".repeat(40));
        let error = read("t.json", &text.as_bytes()[..length], 1).unwrap_err();
        prop_assert!(error.message().contains("ends inside"), "{error}");
    }

    #[test]
    fn an_error_names_the_same_line_in_a_split_and_a_stream(before in 1..200usize, end in "\n|\r\n|\r") {
        let text = format!("a,b\n{}1,2,3\n{}", "1,\"x\ny\"\n".repeat(before), "1,2\n".repeat(70)).replace('\n', &end);
        for error in [read("t.csv", text.as_bytes(), 1), read("t.csv.gz", &gzip(&text), 1)].map(Result::unwrap_err) {
            prop_assert!(error.message().contains(&format!("line {}: the row has 3", 2 * before + 2)), "{error}");
        }
    }
}
