//! Files as people have them: dialects, options, sets of files, JSON and pipes.

use crate::support::{Run, Scratch};

/// Runs `SELECT *` on a CSV file with these options.
fn csv(content: impl AsRef<[u8]>, options: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write("t.csv", content);
    scratch.sql(&format!("FROM read_csv('t.csv'{}{options})", if options.is_empty() { "" } else { ", " }))
}

fn json(content: &str, query: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write("t.jsonl", content);
    scratch.sql(query)
}

/// About 3 MB of rows of one shape, too many for the sample, with `odd` where the sample does not look.
fn with_late(header: &str, usual: &str, odd: &str) -> String {
    let rows = |bytes: usize| format!("{usual}\n").repeat(bytes / (usual.len() + 1));
    format!("{header}{}{odd}\n{}", rows(340_000), rows(2_600_000))
}

#[test]
fn every_way_to_save_a_table_gives_the_same_rows() {
    let utf16: Vec<u8> =
        "\u{feff}town\tshare\r\nKöln\t1.5\r\nBern\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        "town,share\nKöln,1.5\nBern,2",
        "\u{feff}\"town\",\"share\"\r\n\"Köln\",\"1.5\"\r\n\"Bern\",\"2\"\r\n",
        "town,share\rKöln,1.5\rBern,2\r",
        "town;share\nKöln;1,5\nBern;2\n",
        "sep=|\ntown|share\nKöln|1.5\nBern|2\n",
        "town, share\nKöln, 1.5\nBern,\"2\"\n",
        "\n\ntown,share\n\nKöln,1.5\n  \nBern,2\n\n",
        "# made by hand, with care, in May\n#\ntown,share\nKöln,+1.5\nBern,+2\n",
        "Shares by town,\n,\ntown,share\nKöln,1.5\nBern,2\n",
    ];
    for content in saved.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        assert_eq!(csv(content, "").ok(), "town,share\nKöln,1.5\nBern,2.0\n", "{}", content.escape_ascii());
    }
}

#[test]
fn headers_are_found_and_made_unique() {
    assert_eq!(csv("1,a\n2,b\n", "").ok(), "column0,column1\n1,a\n2,b\n");
    assert_eq!(csv("land,2023,2024\nPeru,5,6\n", "").ok(), "land,2023,2024\nPeru,5,6\n");
    assert_eq!(csv("a,A,,a_1\n1,2,3,4\n", "").ok(), "a,A_2,column2,a_1\n1,2,3,4\n");
    assert_eq!(csv("land,2024-01-31\nPeru,5\n", "").ok(), "land,2024-01-31\nPeru,5\n");
    assert_eq!(csv(",0,1\n0,1.5,2.5\n", "").ok(), "column0,0,1\n0,1.5,2.5\n");
    assert!(csv("1,-,3\n4,5,6\n", "").stderr.contains("header = false"));
    csv("Account,12\nYear,2024\n\na,b,c\n1,2,3\n", "").fails(1, &["line 4 looks like the header", "skip = 3"]);
    assert_eq!(csv("a,b\n", "").ok(), "a,b\n");
    assert_eq!(csv("", "").ok(), "column0\n");
    assert_eq!(csv("a, b\n1, x\n2,\"y, z\"\n", "").ok(), "a,b\n1,x\n2,\"y, z\"\n");
    assert!(csv("a,b\n1,2\n,\n", "").stderr.contains("nothing but delimiters"));
    assert!(csv("x,y\nv,w\n", "names = ['p', 'q']").stderr.contains("header = false"));
    assert!(csv("Report\n\na,b\n1,2\n", "").stderr.contains("skipped the title"));
}

#[test]
fn options_say_what_detection_cannot() {
    for (content, options, expected) in [
        ("a::b\n1::x:y\n", "delim = '::'", "a,b\n1,x:y\n"),
        ("a,b\n~x,^~y~,1\n", "quote = '~', escape = '^'", "a,b\n\"x,~y\",1\n"),
        ("a,b\n\"x,1\n", "quote = ''", "a,b\n\"\"\"x\",1\n"),
        ("a,b\nx,y\n", "header = false, names = ['p']", "p,column1\na,b\nx,y\n"),
        ("by,me\na,b\n1,2\n", "skip = 1", "a,b\n1,2\n"),
        ("a,b\n007,1.5\n", "types = {'a': 'INTEGER', 'b': 'DECIMAL(4, 2)'}", "a,b\n7,1.50\n"),
        ("1,2\n", "columns = {'p': 'DOUBLE', 'q': 'VARCHAR'}", "p,q\n1.0,2\n"),
        ("Q,P\nv,w\n", "columns = {'P': 'VARCHAR', 'Q': 'VARCHAR'}", "P,Q\nw,v\n"),
        ("a\n1.50\nNA\n", "all_varchar = true", "a\n1.50\nNA\n"),
        ("a,b\n-99,?\n1,x\n", "nullstr = ['-99', '?']", "a,b\n,\n1,x\n"),
        ("a\n01/02/24\n", "dateformat = '%d/%m/%y'", "a\n2024-02-01\n"),
        ("a\n01.02.2024 5h\n", "timestampformat = '%m.%d.%Y %Hh'", "a\n2024-01-02 05:00:00\n"),
        ("a|b\n1.234,5|x\n", "decimal_separator = ',', thousands = '.'", "a,b\n1234.5,x\n"),
        ("a|b\n1,5|12,34,567.5\n", "thousands = ','", "a,b\n\"1,5\",1234567.5\n"),
        ("a,b\n13/02/2024,01/02/2024 10:00\n", "dateformat = '%m/%d/%Y'", "a,b\n13/02/2024,2024-01-02 10:00:00\n"),
        ("# note\na,b\n1,2# why\n#\n", "comment = '#'", "a,b\n1,2\n"),
        ("a,b\n1\n2,3\n", "null_padding = true", "a,b\n1,\n2,3\n"),
        ("Unit Price ($),2nd\n1,2\n", "normalize_names = true", "unit_price,_2nd\n1,2\n"),
        ("a\n1\n", "filename = true", "a,filename\n1,t.csv\n"),
    ] {
        assert_eq!(csv(content, options).ok(), expected, "{options}");
    }
    assert_eq!(csv(b"a\nK\xf6ln\n", "encoding = 'latin-1'").ok(), "a\nKöln\n");
}

#[test]
fn a_refusal_names_its_cause() {
    csv("a,b\n1,2\n3,4,5\n", "").fails(1, &["t.csv", "line 3", "3 fields", "ignore_errors"]);
    csv(b"a,b\n1,x\n2,K\xf6ln\n", "").fails(1, &["line 3", "UTF-8", "encoding"]);
    csv(b"a\nx\n\x81\n", "encoding = 'shift_jis'").fails(1, &["line 3", "encoding"]);
    csv("a,b\n1,\"x\n2,y\n", "").fails(1, &["line 2", "never closed"]);
    csv("a\n1\n2.5\n", "types = ['INTEGER']").fails(1, &["line 3", "\"a\"", "2.5", "INTEGER"]);
    csv("a,b\n1,2\n# note\n3,4\n", "").fails(1, &["line 3", "comment = '#'"]);
    csv(b"PK\x03\x04\x14\0", "").fails(1, &["workbook"]);
    csv("a\n", "delimeter = ';'").fails(1, &["delimeter", "did you mean delimiter"]);
    csv("a\n", "types = {'b': 'DATE'}").fails(1, &["\"b\"", "its columns are a"]);
}

#[test]
fn a_row_that_never_ends_is_refused_within_the_memory_limit() {
    let feed = "{ echo a; echo x; cat /dev/zero | tr '\\0' y; }";
    let run = Scratch::new().shell(&format!("{feed} | mrsql --memory 128MiB -c \"SELECT count(*) FROM '/dev/stdin'\""));
    run.fails(1, &["line 3", "memory limit"]);
}

#[test]
fn ignore_errors_counts_what_it_skips() {
    let run = csv("a,b\n1,2\n3\nx,4\n5,6\n", "ignore_errors = true, types = ['INTEGER']");
    assert!(run.stderr.contains("skipped 2 rows"), "{run:?}");
    assert_eq!(run.ok(), "a,b\n1,2\n5,6\n");
}

#[test]
fn ambiguous_dates_stay_text_with_a_remark() {
    let run = csv("day\n01/02/2024\n", "");
    assert!(run.stderr.contains("dateformat"), "{run:?}");
    assert_eq!(run.ok(), "day\n01/02/2024\n");
    assert!(csv("day\n13/02/24\n01-FEB-24\n", "").stderr.contains("dateformat"));
    assert!(csv("at\n2024-01-01T10:00:00.1234567Z\n", "").stderr.contains("nanoseconds"));
    assert!(json(r#"{"day": "01/02/2024"}"#, "FROM 't.jsonl'").stderr.contains("dateformat"));
}

#[test]
fn a_backslash_before_a_quote_is_found_in_any_row() {
    let (scratch, odd) = (Scratch::new(), r#"2,"say \"hi\", \\ ok""#);
    scratch.write("near.csv", format!("n,s\n{}{odd}\n", "1,x\n".repeat(100)));
    scratch.write("far.csv", with_late("n,s\n", &format!("1,{}", "x".repeat(100)), odd));
    for name in ["near.csv", "far.csv"] {
        let run = scratch.sql(&format!("SELECT min(s) AS s FROM '{name}'"));
        assert_eq!(run.ok(), "s\n\"say \"\"hi\"\", \\ ok\"\n", "{name}");
    }
}

#[test]
fn a_column_that_the_sample_found_empty_gets_its_type_when_a_statement_needs_one() {
    let (scratch, rows) = (Scratch::new(), format!(",{}\n", "x".repeat(1000)));
    scratch.write("t.csv", format!("n,s\n{}7,x\n{}", rows.repeat(9000), rows.repeat(100)));
    assert_eq!(scratch.sql("SELECT sum(n) AS n FROM 't.csv'").ok(), "n\n7\n");
}

#[test]
fn a_missing_file_suggests_its_neighbour() {
    let scratch = Scratch::new();
    scratch.write("d/Sales.csv.gz", "");
    scratch.sql("FROM 'd/sales.csv'").fails(1, &["cannot read 'd/sales.csv'", "did you mean 'd/Sales.csv.gz'?"]);
}

#[test]
fn a_late_value_widens_its_column() {
    let scratch = Scratch::new();
    scratch.write("t.csv", with_late("fee,code,note\n", "2,10,twenty or so letters", "2.25,007,x"));
    let query = "SELECT max(fee) AS fee, min(code) AS code FROM";
    assert_eq!(scratch.sql(&format!("{query} 't.csv'")).ok(), "fee,code\n2.25,007\n");
    scratch
        .write("u.csv", format!("fee,code,note\n{}2.25,007,x\n", format!("2,10,{}\n", "x".repeat(200)).repeat(15_000)));
    assert_eq!(scratch.shell(&format!("cat u.csv | mrsql -c \"{query} '/dev/stdin'\"")).ok(), "fee,code\n2.25,007\n");
}

#[test]
fn a_late_value_far_into_a_pipe_names_its_line_and_the_option() {
    let feed = "{ echo fee,note; yes 2,$(printf %01000dx 0) | head -n 18000; echo 2.25,x; }";
    let run = Scratch::new().shell(&format!("{feed} | mrsql -c \"SELECT sum(fee) FROM '/dev/stdin'\""));
    run.fails(1, &["/dev/stdin", "line 18002", "\"fee\"", "types = {'fee': 'DOUBLE'}"]);
}

#[test]
fn a_split_inside_a_huge_quoted_field_is_found_out() {
    let scratch = Scratch::new();
    let odd = format!("2,\"{}\"", "9,it only looks like a row\n".repeat(2500));
    scratch.write("t.csv", with_late("id,note\n", &format!("1,{}", "x".repeat(100)), &odd));
    let run = scratch.mrsql(&["--memory", "1MiB", "-c", "SELECT max(id) AS id, max(length(note)) AS n FROM 't.csv'"]);
    assert_eq!(run.ok(), "id,n\n2,67500\n");
}

#[test]
fn files_are_matched_by_name_and_listed_in_order() {
    let scratch = Scratch::new();
    scratch.write("d/a.csv", "x,y\n1,p\n");
    scratch.write("d/sub/b.csv", "Y;z;x\nq;true;2.5\n");
    scratch.write("d/empty.csv", "");
    scratch.write("d/_notes.txt", "not,a,table\n");
    for table in ["'d/'", "'d/**'", "'d/**/*.csv'", "read_csv(['d/a.csv', 'd/sub'])"] {
        let run = scratch.sql(&format!("FROM {table}"));
        assert!(run.stderr.contains("'d/a.csv' lacks the column \"z\""), "{run:?}");
        assert_eq!(run.ok(), "x,y,z\n1.0,p,\n2.5,q,true\n");
    }
    scratch.sql("FROM read_csv('d/', union_by_name = false)").fails(1, &["lacks the column"]);
    scratch.sql("FROM 'd/*.tsv'").fails(1, &["no file matches 'd/*.tsv'"]);
    scratch.write("e/a.csv", "x,y\n1,2\n");
    scratch.write("e/b.csv", "y,x\n4,3\n");
    scratch.write("e/_temporary/0/c.csv", "x,y\n5,6\n");
    assert_eq!(scratch.sql("FROM read_csv('e/**', names = ['p', 'q'])").ok(), "p,q\n1,2\n3,4\n");
}

#[test]
fn parquet_types_widen_without_changing_a_value() {
    let scratch = Scratch::new();
    scratch.sql("COPY (SELECT 1::INTEGER AS n, 1.5::DECIMAL(2, 1) AS d, 9007199254740993 AS f) TO 'a.parquet'").ok();
    scratch.sql("COPY (SELECT 0.25::DOUBLE AS f, 0.125::DECIMAL(3, 3) AS d, 5000000000 AS n) TO 'b.parquet'").ok();
    assert_eq!(
        scratch.sql("SELECT n, d FROM '*.parquet' WHERE d > 0.2 OR n > 1").ok(),
        "n,d\n1,1.500\n5000000000,0.125\n"
    );
    assert_eq!(scratch.sql("SELECT f FROM '*.parquet' ORDER BY n").ok(), "f\n9007199254740993\n0.25\n");
    for (first, second, expected) in [
        ("[9007199254740993]", "[0.5::DOUBLE]", "[9007199254740993]\n[0.5]"),
        ("{'a': 1}", "{'a': 0.5::DOUBLE, 'b': 2}", "\"{'a': 1.0, 'b': NULL}\"\n\"{'a': 0.5, 'b': 2}\""),
        ("1000000000000000000", "0.5::DECIMAL(38, 21)", "1000000000000000000\n0.500000000000000000000"),
        (
            "TIMESTAMP '9999-01-01'",
            "'2024-01-01 00:00:00.123456789'::TIMESTAMP_NS",
            "9999-01-01 00:00:00\n2024-01-01 00:00:00.123456789",
        ),
        ("'é'", "'a'::BLOB", "\\xC3\\xA9\na"),
    ] {
        scratch
            .sql(&format!(
                "COPY (SELECT {first} AS x, 1 AS n) TO 'a.parquet'; COPY (SELECT {second} AS x, 2 AS n) TO 'b.parquet'"
            ))
            .ok();
        assert_eq!(scratch.sql("SELECT x FROM '*.parquet' ORDER BY n").ok(), format!("x\n{expected}\n"));
    }
}

#[test]
fn parquet_bytes_are_text_on_request() {
    let scratch = Scratch::new();
    scratch.sql(r"COPY (SELECT '\xC3\xA9'::BLOB AS x, ['\xFF'::BLOB] AS y) TO 't.parquet'").ok();
    let table = "read_parquet('t.parquet', binary_as_string = true)";
    assert_eq!(scratch.sql(&format!("SELECT x FROM {table} WHERE x > 'z'")).ok(), "x\né\n");
    scratch.sql(&format!("SELECT y FROM {table}")).fails(1, &["'y'", "UTF-8"]);
}

#[test]
fn hive_folders_are_columns_and_prune_files() {
    let scratch = Scratch::new();
    scratch.write("t/year=2023/town=a%2Fb%20c/x.csv", "n\n1\n");
    scratch.write("t/year=2024/town=__HIVE_DEFAULT_PARTITION__/x.csv", "n\n2\n");
    scratch.write("t/year=2025/town=007/x.csv", "n\n3\nragged,row\n");
    assert_eq!(scratch.sql("FROM 't/' WHERE year + 1 <= 2025").ok(), "n,town,year\n1,a/b c,2023\n2,,2024\n");
    scratch.sql("FROM 't/' WHERE town = '007'").fails(1, &["year=2025", "line 3"]);
    scratch.write("u/id=1/word=NULL/x.csv", "n\n1\n");
    scratch.write("u/id=NULL/word=a/x.csv", "n\n2\n");
    assert_eq!(scratch.sql("FROM 'u/'").ok(), "n,id,word\n1,1,NULL\n2,,a\n");
}

#[test]
fn a_written_folder_reads_back_as_it_was_in_every_format() {
    let rows = "FROM (VALUES ('12', 'NULL', 1.50, DATE '2024-03-01', [1, NULL]), ('', 'a=b', NULL, NULL, []), \
        (NULL, NULL, -2.25, NULL, NULL)) AS v(code, k, price, day, items)";
    let scratch = Scratch::new();
    let described = |table: &str| scratch.sql(&format!("DESCRIBE {table}; {table} ORDER BY price")).ok();
    for format in ["parquet", "csv", "json", "text"] {
        scratch.sql(&format!("COPY ({rows}) TO '{format}/' (FORMAT {format}, PARTITION_BY (k))")).ok();
        assert_eq!(described(&format!("FROM '{format}/'")), described(rows), "{format}");
        scratch.sql(&format!("COPY ({rows} LIMIT 0) TO 'no-{format}/' (FORMAT {format}, PARTITION_BY (k))")).ok();
        assert_eq!(
            described(&format!("FROM 'no-{format}/'")),
            described(&format!("FROM ({rows} LIMIT 0)")),
            "{format}"
        );
    }
}

#[test]
fn json_keys_become_typed_columns() {
    let content = r#"{"id": 1, "at": "2024-03-01", "tags": ["a\né"], "who": {"n": 1}, "any": 1}

        {"any": "x", "id": 18446744073709551616, "who": {"n": 0.5, "m": true}, "tags": null, "zip": "007"}"#;
    let query = "SELECT id, at + 1 AS at, tags[1] AS tag, who.n, who.m, \"any\", zip FROM 't.jsonl'";
    let expected = "id,at,tag,n,m,any,zip\n1,2024-03-02,\"a\né\",1.0,,1,\n18446744073709551616,,,0.5,true,x,007\n";
    assert_eq!(json(content, query).ok(), expected);
    assert_eq!(json("{\"a\": NaN}\n{\"a\": -Infinity}\n{\"a\": 1E2}", "FROM 't.jsonl'").ok(), "a\nnan\n-inf\n100.0\n");
    json("{\"a\": 1}\n{\"a\": }\n", "FROM 't.jsonl'").fails(1, &["t.jsonl", "line 2", "not valid JSON"]);
    json("{\"a\": 1, \"a\": 2}\n", "FROM 't.jsonl'").fails(1, &["line 1", "twice"]);
    assert_eq!(json(r#"[{"a": {"b": [NaN]}},]"#, "SELECT a.b FROM 't.jsonl'").ok(), "b\n[nan]\n");
    json(r#"{"a": {"b": 1, "b": 2}}"#, "FROM 't.jsonl'").fails(1, &["line 1", "the key \"b\" twice"]);
    json(r#"{"a": ["\ud83d"]}"#, "FROM 't.jsonl'").fails(1, &["line 1", "no character"]);
    assert_eq!(json("[1, \"]\"]", "FROM 't.jsonl'").ok(), "json\n1\n]\n");
}

#[test]
fn late_json_keys_and_values_are_not_lost() {
    let usual = format!(r#"{{"n": 1, "o": {{"p": "{}"}}}}"#, "x".repeat(200));
    let content = with_late("", &usual, r#"{"n": 2.5, "o": {"q": 3}, "late": true}"#);
    let query = "FROM 't.jsonl' ORDER BY n DESC LIMIT 1";
    assert_eq!(json(&content, query).ok(), "n,o,late\n2.5,\"{'p': NULL, 'q': 3}\",true\n");
    assert_eq!(json(&content, "SELECT count(late) AS n FROM 't.jsonl'").ok(), "n\n1\n");
}

#[test]
fn lines_are_read_as_they_are() {
    assert_eq!(json("a,\"b\r\n\nNA\r last", "FROM read_lines('t.jsonl')").ok(), "line\n\"a,\"\"b\"\n\"\"\nNA\n last\n");
}

#[test]
fn a_pipe_carries_any_format() {
    let scratch = Scratch::new();
    let sum = "mrsql -c \"SELECT sum(n) AS n FROM '/dev/stdin'\"";
    for name in ["t.csv", "t.csv.gz", "t.jsonl.zst", "t.parquet"] {
        scratch.sql(&format!("COPY (FROM range(5) AS t(n)) TO '{name}'")).ok();
        let substituted = format!("mrsql -c \"SELECT sum(n) AS n FROM '/dev/fd/3'\" 3< <(cat {name})");
        for line in [format!("cat {name} | {sum}"), format!("{sum} < {name}"), substituted] {
            assert_eq!(scratch.shell(&line).ok(), "n\n10\n", "{line}");
        }
    }
    assert_eq!(scratch.shell(&format!("(echo n; echo 1) | gzip > m; echo 2 | gzip >> m; {sum} < m")).ok(), "n\n3\n");
    scratch.shell(&format!("head -c -4 t.csv.gz | {sum}")).fails(1, &["/dev/stdin", "cut short"]);
    scratch.shell(&format!("head -c -4 t.jsonl.zst | {sum}")).fails(1, &["/dev/stdin", "cut short"]);
    assert_eq!(scratch.shell("yes 1,a | mrsql --no-header -c \"FROM '/dev/stdin' LIMIT 2\"").ok(), "1,a\n1,a\n");
}

#[test]
fn a_long_pipe_is_copied_only_to_be_scanned_twice() {
    let scratch = Scratch::new();
    scratch.write("no-folder", "");
    let run = |flags: &str, sql: &str| {
        scratch.shell(&format!("yes $(printf %01000d 0) | head -n 18000 | mrsql --no-header {flags} -c \"{sql}\""))
    };
    let count = "SELECT count(*) FROM read_lines('/dev/stdin')";
    let twice = format!("SELECT ({count}), max(length(line)) FROM read_lines('/dev/stdin')");
    assert_eq!(run("--temp-dir no-folder", count).ok(), "18000\n");
    assert_eq!(run("", &twice).ok(), "18000,1000\n");
    run("", &format!("{count}; {count}")).fails(1, &["16 MiB", "CREATE TABLE"]);
}

#[test]
fn marks_that_clash_are_refused_or_not_chosen() {
    let long = "a fairly long text value here";
    // Single quotes would mend the second row, if they were not the delimiter.
    let rows = format!("sep='\na'b\nx'\"y\"z\n'{long}'\n''\n");
    csv(&rows, "").fails(1, &["line 4", "the row has 3 fields"]);
    assert_eq!(csv(format!("a;b\n,{long};,;1\n"), "quote = ','").ok(), format!("a,b\n{long};,1\n"));
    csv("a,b\n", "delim = ',', quote = ','").fails(1, &["delim must not"]);
    csv("a,b\n", "comment = '~', quote = '~'").fails(1, &["must differ"]);

    let scratch = Scratch::new();
    scratch.sql("COPY (SELECT 'x, ©©' AS a) TO 'out/' (FORMAT csv)").ok();
    let manifest = scratch.read("out/_manifest.json");
    for (from, to, words) in [
        (r#""escape": "\"""#, r#""escape": "©""#, "escape must be an ASCII character"),
        (r#""quote": "\"""#, r#""quote": ",""#, "delim must not"),
        (r#""delimiter": ",""#, r#""delimiter": """#, "delim must not"),
    ] {
        scratch.write("out/_manifest.json", manifest.replace(from, to));
        scratch.sql("FROM 'out/'").fails(1, &[words]);
    }
}
