//! Any bytes, as a JSON file or as the argument of a JSON function, give rows or a clear refusal.

#![no_main]

use mrsql_fuzz::{read, with_files};

const QUERIES: [&str; 6] = [
    "FROM read_json('@')",
    "SELECT a FROM read_json('@', ignore_errors = true)",
    "FROM read_json('@', columns = {a: 'BIGINT', b: 'STRUCT(c VARCHAR[], d DATE)', m: 'MAP(VARCHAR, DOUBLE)'})",
    "FROM read_json('@', maximum_depth = 1)",
    "SELECT to_json(t) FROM read_json_objects('@') t",
    "SELECT line ->> '$.b.c[0]', json_keys(line), json_structure(line), json(line) FROM read_lines('@')",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, text @ ..] = data else { return };
    with_files(&[("t.json", text)], |folder| {
        let path = folder.join("t.json").display().to_string();
        drop(read(&QUERIES[usize::from(*choice) % QUERIES.len()].replace('@', &path), "8MiB"));
    });
});
