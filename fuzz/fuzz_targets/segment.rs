//! A segment, as a cluster's task may send it, gives valid columns or an error, whatever damage it has.

#![no_main]

use std::sync::LazyLock;

use mrsql::arrow::array::RecordBatch;
use mrsql_fuzz::{allow_library_panics, read};

static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| {
    let columns = "nullif(n, 2), n * 1e17, n::HUGEINT * 10000000000000000000000, 'é' || n, repeat('long é ', n), n > 2, \
                   INTERVAL (n) DAY, encode('b' || n), ['é' || n, NULL], {'a': n, 's': repeat('é', 9 * n)}, MAP {'k': n}";
    read(&format!("SELECT {columns} FROM range(5) t(n)"), "8MiB").unwrap().unwrap()
});

libfuzzer_sys::fuzz_target!(init: allow_library_panics(), |data: &[u8]| {
    let [choice, changes @ ..] = data else { return };
    let column = ROWS.column(usize::from(*choice) % ROWS.num_columns());
    let damage = |segment: &mut Vec<u8>| {
        for &[high, low, byte] in changes.as_chunks().0 {
            let at = usize::from(u16::from_be_bytes([high, low])) % segment.len();
            // The high bytes of the row count would only ask for millions of equal values.
            segment[at] = if (6..8).contains(&at) { 0 } else { byte };
        }
    };
    if let Ok(decoded) = mrsql::fuzzing::segment_round_trip(column, damage) {
        decoded.to_data().validate_full().unwrap();
    }
});
