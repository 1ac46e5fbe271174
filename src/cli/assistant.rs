//! What the line editor asks while a statement is typed: its colours, its completions, and whether it has ended.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

use rustyline::completion::{Completer, Pair, longest_common_prefix};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};
use unicode_width::UnicodeWidthStr;

use super::commands::from_other_repl;
use super::complete::complete;
use super::screen::{Screen, Style, clip, padding};
use super::script;
use super::shell::Shell;
use super::tokens::highlight;

const MOST_LISTED_LINES: usize = 8;

pub struct Assistant<'a, 'shell> {
    shell: &'a RefCell<&'shell mut Shell>,
    screen: Screen,
    /// The choices that Tab has just found. They are shown as a hint, until the next key, because
    /// the editor erases its own list when the statement has several lines.
    choices: Cell<Option<String>>,
}

impl<'a, 'shell> Assistant<'a, 'shell> {
    pub fn new(shell: &'a RefCell<&'shell mut Shell>, screen: Screen) -> Self {
        Self { shell, screen, choices: Cell::new(None) }
    }
}

impl Helper for Assistant<'_, '_> {}

impl Completer for Assistant<'_, '_> {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, choices) = complete(&self.shell.borrow().session, line, cursor);
        if choices.len() < 2 {
            return Ok((start, choices));
        }
        self.choices.set(Some(list(&choices, Screen::stderr().width.unwrap_or(80))));
        let typed = &line[start..cursor];
        let replacement = longest_common_prefix(&choices).filter(|shared| shared.len() > typed.len()).unwrap_or(typed);
        Ok((start, vec![Pair { display: String::new(), replacement: replacement.into() }]))
    }
}

/// The choices in columns, with a line break before each row.
fn list(choices: &[Pair], width: usize) -> String {
    let names: Vec<_> = choices.iter().map(|choice| clip(&choice.display, width.saturating_sub(3))).collect();
    let column_width = names.iter().map(|name| name.width()).max().unwrap_or(0) + 2;
    let columns = (width.saturating_sub(1) / column_width).max(1);
    let row = |names: &[Cow<str>]| {
        let cells: String = names.iter().map(|name| format!("{name}{}", padding(name, column_width))).collect();
        format!("\n{}", cells.trim_end())
    };
    let text: String = names.chunks(columns).take(MOST_LISTED_LINES).map(row).collect();
    match names.len().saturating_sub(columns * MOST_LISTED_LINES) {
        0 => text,
        others => format!("{text}\nand {others} more"),
    }
}

impl Validator for Assistant<'_, '_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = script::is_complete(context.input()) || from_other_repl(context.input()).is_some();
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

/// A hint that no key turns into input.
pub struct Remark(String);

impl Hint for Remark {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant<'_, '_> {
    type Hint = Remark;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Remark> {
        // A statement's later lines have no prompt to show that it is still open.
        let is_waiting = cursor == line.len() && line.ends_with('\n') && !script::is_complete(line);
        self.choices.take().or(is_waiting.then(|| script::what_is_missing(line).into())).map(Remark)
    }
}

impl Highlighter for Assistant<'_, '_> {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if line.starts_with('.') { line.into() } else { highlight(line, self.screen).into() }
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        self.screen.paint(Style::Faint, hint)
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        self.screen.colour && kind == CmdKind::Other
    }
}
