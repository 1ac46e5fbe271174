//! Reads statements from a terminal, with editing, history, highlighting and completion.

use std::cell::RefCell;
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use super::allocator;
use super::assistant::Assistant;
use super::commands::from_other_repl;
use super::screen::{Screen, Style, clip, harmless, tell, tell_labelled};
use super::script::Text;
use super::shell::{self, Shell};
use super::tokens::{highlight, quote_name};
use crate::error::{Error, ErrorKind, Result};

const PROMPT: &str = "mrsql> ";
const HISTORY_ENTRIES: usize = 10_000;

/// Runs until the user leaves. No statement's error ends it.
pub fn run(shell: &mut Shell, tables: &[(String, String)]) -> Result<()> {
    let fail = |cause: ReadlineError| Error::new(ErrorKind::Io, format!("cannot use the terminal: {cause}"));
    let shell = RefCell::new(shell);
    let screen = Screen::stderr();
    // With standard output redirected, the prompt must still reach the user and stay out of the rows.
    let behavior = if Screen::stdout().width.is_some() { Behavior::Stdio } else { Behavior::PreferTerm };
    let config = Config::builder().max_history_size(HISTORY_ENTRIES).map_err(fail)?;
    let config = config.completion_type(CompletionType::List).behavior(behavior).history_ignore_space(false).build();
    let mut editor = Editor::<_, FileHistory>::with_config(config).map_err(fail)?;
    editor.set_helper(Some(Assistant::new(&shell, screen)));
    let mut history = history_path();
    if let Some(path) = &history {
        // There is none on the first run, and a failure to write one is reported below.
        let _ = editor.load_history(path);
    }
    tell(&greeting(tables, screen));

    while !shell.borrow().has_quit {
        let line = match editor.readline(&(PROMPT, screen.paint(Style::Strong, PROMPT))) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                shell::report(&Error::invalid("what was typed is not UTF-8"));
                continue;
            }
            Err(cause) => return Err(fail(cause)),
        };
        editor.add_history_entry(line.trim()).map_err(fail)?;
        if let Some(Err(cause)) = history.as_ref().map(|path| editor.append_history(path)) {
            tell_labelled(Style::Strong, "note", &format!("cannot save the history: {cause}"));
            history = None;
        }
        let mut shell = shell.borrow_mut();
        shell.session.start_afresh();
        if let Err(error) = shell.run(&Text::typed(from_other_repl(&line).map_or(line, String::from))) {
            shell::report(&error);
        }
        // A prompt may wait for hours.
        allocator::give_back();
    }
    Ok(())
}

fn history_path() -> Option<PathBuf> {
    match std::env::var_os("MRSQL_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".mrsql_history")),
    }
}

fn greeting(tables: &[(String, String)], screen: Screen) -> String {
    let names: Vec<_> = tables.iter().map(|(name, _)| quote_name(name)).collect();
    let opened = match names.len() {
        0 => String::new(),
        count => format!(", with the table{} {}", if count == 1 { "" } else { "s" }, names.join(", ")),
    };
    let first = format!("mrsql {}{opened}", env!("CARGO_PKG_VERSION"));
    let example = format!("FROM {} LIMIT 10;", names.first().map_or("'data.csv'".into(), |name| harmless(name)));
    let first = clip(&harmless(&first), screen.width.unwrap_or(usize::MAX)).into_owned();
    format!("{first}\nTry {} or .help. Ctrl-D leaves.\n", highlight(&example, screen))
}
