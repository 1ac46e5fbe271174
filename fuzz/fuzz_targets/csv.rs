//! Any bytes, as a CSV file, give rows or a clear refusal, and the same whether or not the file is split.
//!
//! `cargo +nightly fuzz run csv -- -dict=fuzz/csv.dict -max_len=600`

#![no_main]

use mrsql::arrow::array::RecordBatch;
use mrsql::arrow::compute::concat_batches;
use mrsql::{ErrorKind, Result, Session};

const OPTIONS: [&str; 8] = [
    "",
    ", null_padding = true",
    ", ignore_errors = true",
    ", comment = '#', nullstr = '-'",
    r", delim = '::', escape = '\'",
    ", skip = 1, header = false, thousands = ','",
    ", encoding = 'shift_jis', dateformat = '%d/%m/%y'",
    ", types = ['DECIMAL(9, 2)', 'TIMESTAMP'], quote = ''",
];

fn read(sql: &str, memory: &str) -> Result<Option<RecordBatch>> {
    let mut session = Session::new();
    session.set("threads", "1")?;
    session.set("memory_limit", memory)?;
    // No row leaves before the table is whole, so a wrong guess can always be mended.
    session.execute(&format!("CREATE TABLE t AS {sql}"))?;
    let batches = session.query("FROM t")?.collect::<Result<Vec<_>>>()?;
    Ok(batches.first().map(|first| concat_batches(&first.schema(), &batches).unwrap()))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, text @ ..] = data else { return };
    // A high first byte repeats all but the first line, until the file has several splits.
    let body = &text[text.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1)..];
    let repeats = if *choice >= 248 && body.len() >= 16 { 24_000 / body.len() } else { 0 };
    let path = std::env::temp_dir().join(format!("mrsql-fuzz-{}-t.csv", std::process::id()));
    std::fs::write(&path, [text, &body.repeat(repeats)].concat()).unwrap();

    let call = format!("FROM read_csv('{}'{}", path.display(), OPTIONS[usize::from(choice % 8)]);
    let split = read(&format!("{call})"), "1MiB");
    if let Err(error) = &split {
        assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
        assert!(error.kind() == ErrorKind::Invalid || error.message().contains("t.csv"), "{error}");
    }
    if repeats > 0 {
        let in_order = read(&format!("{call}, parallel = false)"), "64MiB");
        assert_eq!(split.ok(), in_order.ok());
    }
    std::fs::remove_file(path).unwrap();
});
