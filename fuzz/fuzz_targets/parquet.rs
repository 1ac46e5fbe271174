//! Any bytes, as a Parquet file, give valid columns or a clear refusal.

#![no_main]

use mrsql_fuzz::{allow_library_panics, read, with_files};

libfuzzer_sys::fuzz_target!(init: allow_library_panics(), |data: &[u8]| {
    with_files(&[("t.parquet", data)], |folder| {
        // A few bytes can truly hold billions of equal rows.
        let filter = if data.len() % 2 == 0 { "" } else { "WHERE COLUMNS(*) IS NOT NULL AND #1::TEXT > '1'" };
        drop(read(&format!("FROM (FROM '{}/t.parquet' LIMIT 5000) {filter}", folder.display()), "128MiB"));
    });
});
