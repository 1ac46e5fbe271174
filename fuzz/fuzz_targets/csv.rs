//! Any bytes, as a CSV file, give rows or a clear refusal, and the same whether or not the file is split.

#![no_main]

use mrsql_fuzz::{read, with_files};

const OPTIONS: [&str; 8] = [
    "",
    ", null_padding = true",
    ", store_rejects = true",
    ", comment = '#', nullstr = '-'",
    r", delim = '::', escape = '\'",
    ", skip = 1, header = false, thousands = ','",
    ", encoding = 'shift_jis', dateformat = '%d/%m/%y'",
    ", types = ['DECIMAL(9, 2)', 'TIMESTAMP'], quote = ''",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, text @ ..] = data else { return };
    // A high first byte repeats all but the first line, until the file has several splits.
    let body = &text[text.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1)..];
    let repeats = if *choice >= 248 && body.len() >= 16 { 24_000 / body.len() } else { 0 };
    // Another takes any dialect from the next bytes.
    let options = match text {
        [delimiter, quote, escape, comment, ..] if (200..248).contains(choice) => {
            format!(
                ", delim = chr({delimiter}), quote = chr({quote}), escape = chr({escape}), comment = chr({comment})"
            )
        }
        _ => OPTIONS[usize::from(choice % 8)].into(),
    };
    with_files(&[("t.csv", &[text, &body.repeat(repeats)].concat())], |folder| {
        let call = format!("FROM read_csv('{}/t.csv'{options}", folder.display());
        let split = read(&format!("{call})"), "1MiB");
        if repeats > 0 {
            assert_eq!(split.ok(), read(&format!("{call}, parallel = false)"), "64MiB").ok());
        }
    });
});
