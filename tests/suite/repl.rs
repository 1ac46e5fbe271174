//! The real binary, driven through a pseudo-terminal of 80 columns.

use rexpect::process::{Signal, WaitStatus};
use rexpect::session::PtySession;
use unicode_width::UnicodeWidthStr;

use crate::support::{Scratch, check_outputs, project};

/// Only a hang reaches it.
const PATIENCE_MS: u64 = 120_000;
/// The line editor turns bracketed paste on when it starts to read, and off when it has a whole statement.
const READING: &str = "\x1b[?2004h";
const SUBMITTED: &str = "\x1b[?2004l";
const ENDLESS_SORT: &str = "SELECT range * 7919 % 1000003 AS k FROM range(100000000000) ORDER BY k;";

struct Terminal {
    pty: PtySession,
    greeting: String,
}

impl Terminal {
    /// Runs a line of shell with `TERM` set, and colour off unless the line turns it on.
    fn run(scratch: &Scratch, line: &str) -> PtySession {
        let mut command = scratch.program("sh");
        command.args(["-c", &format!("stty cols 80 rows 24; exec {line}")]);
        command.env("TERM", "xterm").env("NO_COLOR", "1").env_remove("MRSQL_HISTORY");
        rexpect::session::spawn_command(command, Some(PATIENCE_MS)).unwrap()
    }

    fn open(scratch: &Scratch, line: &str) -> Self {
        let mut pty = Self::run(scratch, line);
        let greeting = pty.exp_string(READING).unwrap();
        Self { pty, greeting: text(&greeting) }
    }

    fn send(&mut self, keys: &str) {
        self.pty.send(keys).unwrap();
        self.pty.flush().unwrap();
    }

    fn submit(&mut self, keys: &str) {
        self.send(&format!("{keys}\r"));
        self.pty.exp_string(SUBMITTED).unwrap();
    }

    /// What is printed up to the next prompt.
    fn answer(&mut self) -> String {
        text(&self.pty.exp_string(READING).unwrap()).trim_start_matches('\n').into()
    }

    /// Types the keys and Enter, and returns the answer.
    fn enter(&mut self, keys: &str) -> String {
        self.submit(keys);
        self.answer()
    }

    fn leave(mut self) {
        self.send("\x04");
        assert_eq!(exit_status(&mut self.pty), 0);
    }
}

/// What stays on the screen of output that rexpect gave as one `char` for each byte.
fn text(raw: &str) -> String {
    let bytes: Vec<_> = raw.chars().map(|byte| byte as u8).collect();
    let text = String::from_utf8(bytes).unwrap().replace("\r\n", "\n");
    text.split_inclusive('\n').map(|line| line.rsplit("\r\x1b[K").next().unwrap()).collect()
}

fn exit_status(pty: &mut PtySession) -> i32 {
    pty.exp_eof().unwrap();
    match pty.process().wait().unwrap() {
        WaitStatus::Exited(_, status) => status,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_statement_runs_at_a_semicolon_outside_strings_and_comments() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --format csv");
    assert_eq!(terminal.enter("SELECT 'a;\rb' AS s, -- not here;\r  2 AS n\r;"), "s,n\n\"a;\nb\",2\n");
    terminal.leave();
}

#[test]
fn data_cannot_act_on_the_terminal_in_any_format() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --format tsv");
    assert_eq!(terminal.enter("SELECT chr(27) || '[2J' AS s, 1 AS n;"), "s\tn\n\\u{1b}[2J\t1\n");
    terminal.leave();
}

#[test]
fn a_pasted_script_runs_whole() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --no-header");
    assert_eq!(terminal.enter("\x1b[200~.mode csv\nSELECT\n\t1;\nSELECT 2;\x1b[201~"), "1\n2\n");
    // Without bracketed paste, the second line arrives while the first statement is being read.
    assert_eq!(terminal.enter("SELECT 3;\rSELECT\r\t4;"), "3\n");
    terminal.pty.exp_string(SUBMITTED).unwrap();
    assert_eq!(terminal.answer(), "4\n");
    terminal.leave();
}

#[test]
fn history_lasts_across_runs_and_can_be_searched() {
    let scratch = Scratch::new();
    let mut first = Terminal::open(&scratch, "mrsql --format csv");
    first.enter("SELECT 6 * 7\rAS answer;");
    first.enter("SELECT 2 AS later;");
    first.leave();
    let mut second = Terminal::open(&scratch, "mrsql --format csv");
    assert_eq!(second.enter("\x1b[A"), "later\n2\n");
    assert_eq!(second.enter("\x12answ"), "answer\n42\n");
    second.leave();
}

#[test]
fn tab_completes_keywords_paths_and_columns() {
    let scratch = Scratch::with_samples();
    let mut terminal = Terminal::open(&scratch, "mrsql --format csv");
    let answer = terminal.enter("FRO\t 'testd\tsto\t SELECT coun\t WHER\t ope\t < '2017-01-01';");
    assert_eq!(answer, "country\nPortugal\n");
    terminal.leave();
}

#[test]
fn tab_lists_several_choices_below_the_statement() {
    let scratch = Scratch::with_samples();
    let mut terminal = Terminal::open(&scratch, "mrsql --format csv testdata/stores.csv");
    terminal.send("FROM stores\rSELECT c\t");
    terminal.pty.exp_string("SELECT c\r\ncity     country").unwrap();
    assert_eq!(terminal.enter("o\t LIMIT 0;"), "country\n");
    terminal.leave();
}

#[test]
fn an_error_or_ctrl_c_keeps_the_session() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --format csv");
    terminal.enter("CREATE TABLE t AS SELECT 1 AS city;");
    let answer = terminal.enter("SELECT citty FROM t;");
    assert!(answer.starts_with("error: ") && answer.contains("  SELECT citty FROM t;\n         ^\n"), "{answer}");
    terminal.send("DROP TABLE t\x03");
    terminal.answer();
    assert_eq!(terminal.enter("FROM t;"), "city\n1\n");
    terminal.submit("exit");
    assert_eq!(exit_status(&mut terminal.pty), 0);
}

#[test]
fn a_long_job_shows_progress_and_ctrl_c_cancels_it() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --format csv --memory 128MiB");
    terminal.submit(ENDLESS_SORT);
    terminal.pty.exp_string("stage 1/1 map").unwrap();
    terminal.send("\x03");
    assert!(terminal.answer().ends_with("Cancelled\n"));
    assert_eq!(terminal.enter("SELECT 1 AS n;"), "n\n1\n");
    terminal.leave();
}

#[test]
fn in_a_script_progress_shows_and_ctrl_c_exits_with_130() {
    let scratch = Scratch::new();
    let mut pty = Terminal::run(&scratch, &format!("mrsql --memory 128MiB -c '{ENDLESS_SORT}' > rows.csv"));
    pty.exp_string("stage 1/1 map").unwrap();
    pty.send_control('c').unwrap();
    assert_eq!(exit_status(&mut pty), 130);
}

#[test]
fn sigterm_at_the_prompt_exits_with_143() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql");
    terminal.pty.process_mut().signal(Signal::SIGTERM).unwrap();
    assert_eq!(exit_status(&mut terminal.pty), 143);
}

#[test]
fn a_long_wide_result_fits_80_columns() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql");
    terminal.enter(".maxrows 4");
    let answer = terminal.enter(
        "SELECT range AS n, repeat('東京', 30) AS wide, 'a' || chr(27) || chr(10) AS raw, 1 AS a, 2 AS b, 3 AS c, \
         4 AS d, ['NULL', NULL][1 + range % 2] AS last FROM range(50000);",
    );
    assert!(answer.lines().all(|line| line.width() <= 80), "{answer}");
    let expected = r#"
┌────────┬───────────────────────┬───────────┬─────────┬───┬─────────┬─────────┐
│      n │ wide                  │ raw       │       a │ … │       d │ last    │
│ bigint │ varchar               │ varchar   │ integer │   │ integer │ varchar │
├────────┼───────────────────────┼───────────┼─────────┼───┼─────────┼─────────┤
│      0 │ 東京東京東京東京東京… │ a\u{1b}\n │       1 │ … │       4 │ "NULL"  │
│      1 │ 東京東京東京東京東京… │ a\u{1b}\n │       1 │ … │       4 │ NULL    │
│      ⋮ │ ⋮                     │ ⋮         │       ⋮ │ ⋮ │       ⋮ │ ⋮       │
│  49998 │ 東京東京東京東京東京… │ a\u{1b}\n │       1 │ … │       4 │ "NULL"  │
│  49999 │ 東京東京東京東京東京… │ a\u{1b}\n │       1 │ … │       4 │ NULL    │
└────────┴───────────────────────┴───────────┴─────────┴───┴─────────┴─────────┘
50,000 rows (4 shown), 8 columns (6 shown; .mode line shows all)
Hidden: b, c
"#;
    assert_eq!(answer, expected.trim_start());
    terminal.leave();
}

#[test]
fn colour_follows_no_color() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "env NO_COLOR= mrsql");
    terminal.send("SELECT");
    terminal.pty.exp_string("\x1b[1;34mSELECT\x1b[0m").unwrap();
    assert!(terminal.enter(" NULL;").contains("\x1b[2mNULL\x1b[0m"));
    terminal.leave();
    let mut plain = Terminal::open(&scratch, "mrsql");
    assert!(!plain.enter("SELECT NULL;").contains('\x1b'));
    plain.leave();
}

#[test]
fn explain_compare_draws_the_key_ranges() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::open(&scratch, "mrsql --reducers 2");
    let answer = terminal.enter("EXPLAIN COMPARE FROM range(1000) ORDER BY range;");
    let bars: Vec<_> = answer.lines().filter(|line| line.contains('█')).collect();
    assert_eq!(bars.len(), 5, "{answer}");
    let cells = |bar: &str| bar.matches('█').count();
    assert!(cells(bars[0]) + cells(bars[1]) > cells(bars[2]) * 3 / 2, "{answer}");
    assert_eq!(cells(bars[3]) + cells(bars[4]), cells(bars[2]), "{answer}");
    assert!(answer.contains("\nTotal order "), "{answer}");
    assert!(bars[2].ends_with(" 0 → 999") && answer.lines().all(|line| line.width() <= 80), "{answer}");
    terminal.leave();
}

/// The manual's `repl` blocks are the command, the greeting, and then what is typed at each prompt and its answer.
#[test]
fn the_manual_shows_real_sessions() {
    let mut wrong = Vec::new();
    for path in ["docs/command.md", "docs/partitions.md"].map(project) {
        let page = std::fs::read_to_string(&path).unwrap();
        let session = page.split("```text repl\n$ ").nth(1).unwrap().split("```").next().unwrap();
        let (command, rest) = session.split_once('\n').unwrap();
        let scratch = Scratch::with_samples();
        let mut terminal = Terminal::open(&scratch, command);
        let mut exchanges = rest.split("mrsql> ");
        let mut outputs = vec![(exchanges.next().unwrap(), terminal.greeting.clone())];
        for exchange in exchanges {
            let end = if exchange.starts_with('.') { "\n" } else { ";\n" };
            let (typed, shown) = exchange.split_at(exchange.find(end).unwrap() + end.len());
            outputs.push((shown, terminal.enter(&typed.trim_end().replace('\n', "\r"))));
        }
        terminal.leave();
        wrong.extend(check_outputs(&path, &page, &outputs));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
