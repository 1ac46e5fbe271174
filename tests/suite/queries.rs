//! Runs each example in `queries/`, and compares what it prints with the comment at its end.
//! With `UPDATE=1`, a comment that differs is rewritten.

use crate::support::{Scratch, check_outputs, project_files};

#[test]
fn every_query_prints_the_output_that_it_shows() {
    let files = project_files("queries", "sql");
    assert!(!files.is_empty());
    let mut wrong = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let (_, shown) = text.split_once("/* Output:\n").expect("an example ends with its output");
        let scratch = Scratch::with_samples();
        // An example that needs parameters shows a call with them.
        let mut args: Vec<_> =
            text.split("--param ").skip(1).flat_map(|rest| ["--param", rest.split(' ').next().unwrap()]).collect();
        args.extend(["-f", file.to_str().unwrap()]);
        let run = || scratch.mrsql(&args).ok();
        if text.contains("COPY") {
            // The second run finds the first one's output in its way.
            run();
        }
        wrong.extend(check_outputs(&file, &text, &[(shown.trim_end_matches("*/\n"), run())]));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_word_count_shows_what_the_combiner_saves() {
    let scratch = Scratch::with_samples();
    scratch.mrsql(&["--threads", "1", "--profile", "profile.json", "-f", "queries/word_count.sql"]).ok();
    let profile: serde_json::Value = serde_json::from_str(&scratch.read("profile.json")).unwrap();
    let shuffled = [0, 1].map(|query| &profile["queries"][query]["stages"][0]["counters"]["reduce_input_records"]);
    let text = scratch.read("testdata/harbour.txt");
    let words: Vec<_> = text.split_whitespace().collect();
    assert_eq!(shuffled, [words.iter().collect::<std::collections::HashSet<_>>().len(), words.len()].each_ref());
}

/// `testdata/parts-0.1/` was written by version 0.1, and every later version must read it.
#[test]
fn folders_of_the_first_version_read_back_in_order_and_with_their_types() {
    let scratch = Scratch::with_samples();
    let expected = r#"code,city,opened,rent,floors,types
100,"Porto, ""old""",,9.95,1,"VARCHAR DATE DECIMAL(6,2) INTEGER"
042,Kraków,2019-11-30,7.00,3,"VARCHAR DATE DECIMAL(6,2) INTEGER"
007,Bergen,2023-05-06,12.50,,"VARCHAR DATE DECIMAL(6,2) INTEGER"
"#;
    let types = "concat_ws(' ', typeof(code), typeof(opened), typeof(rent), typeof(floors)) AS types";
    for format in ["parquet", "csv", "json", "text"] {
        let sql = format!("SELECT *, {types} FROM 'testdata/parts-0.1/{format}/'");
        assert_eq!(scratch.sql(&sql).ok(), expected, "{format}");
    }
}
