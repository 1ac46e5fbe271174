//! Any bytes, as the manifest of a folder, give valid columns or a clear refusal.

#![no_main]

use mrsql_fuzz::{read, with_files};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let rows = "k,s\n1,\"a \"\"b\"\" \u{a9}\"\n2,\n".as_bytes();
    with_files(&[("_manifest.json", data), ("part-r-00000.csv", rows)], |folder| {
        let rest = ["", "WHERE k = 2", "ORDER BY k", "SELECT count(*)"][data.len() % 4];
        drop(read(&format!("FROM '{}/' {rest}", folder.display()), "8MiB"));
    });
});
