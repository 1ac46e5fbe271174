//! What a terminal can show, and text made safe to show on one.

use std::borrow::Cow;
use std::io::Write;

use console::Term;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A stream that people read. The default is a file or a pipe.
#[derive(Debug, Clone, Copy, Default)]
pub struct Screen {
    /// `None` unless it is a terminal.
    pub width: Option<usize>,
    pub colour: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Style {
    Strong,
    Faint,
    Alarm,
    Keyword,
    Text,
    Number,
}

impl Screen {
    pub fn stdout() -> Self {
        Self::of(&Term::stdout())
    }

    pub fn stderr() -> Self {
        Self::of(&Term::stderr())
    }

    fn of(term: &Term) -> Self {
        if !term.is_term() {
            return Self::default();
        }
        let colour = !is_dumb() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { width: Some(term.size_checked().map_or(80, |(_, columns)| columns.into())), colour }
    }

    pub fn paint(self, style: Style, text: &str) -> Cow<'_, str> {
        let code = match style {
            _ if !self.colour => return text.into(),
            Style::Strong => "1",
            Style::Faint => "2",
            Style::Alarm => "1;31",
            Style::Keyword => "1;34",
            Style::Text => "32",
            Style::Number => "35",
        };
        format!("\x1b[{code}m{text}\x1b[0m").into()
    }
}

/// Whether the terminal knows no escape sequences.
pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// Writes to standard error, whose own failure there is nowhere to report.
pub fn tell(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Writes `label: text` on standard error.
pub fn tell_labelled(style: Style, label: &str, text: &str) {
    tell(&format!("{}: {}", Screen::stderr().paint(style, label), harmless_lines(text)));
}

/// One line, with escapes in place of the characters that would move the cursor or reorder text.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().fold(Cow::default(), |mut shown, c| {
        if acts(c) {
            shown.to_mut().extend(c.escape_default());
        } else {
            shown.to_mut().push(c);
        }
        shown
    })
}

/// As [`harmless`], but it keeps the lines, and ends each.
pub fn harmless_lines(text: &str) -> String {
    text.lines().map(|line| format!("{}\n", harmless(line))).collect()
}

/// The text, or its start and `…`, in at most `width` columns.
pub fn clip(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let mut start: String = (text.chars())
        .take_while(|c| {
            used += c.width().unwrap_or(0);
            used < width
        })
        .collect();
    // A sequence such as an emoji and its selector is wider than its characters are apart.
    while start.width() >= width && start.pop().is_some() {}
    (start + "…").into()
}

/// The words of the text, in lines of at most `width` columns. A longer word has a line to itself.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// The spaces that bring harmless `text` up to `width` columns.
pub fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(if text.is_ascii() { text.len() } else { text.width() }))
}

/// `1234567` as `1,234,567`.
pub fn thousands(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

/// `1 row`, `2 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(harmless("a\tb\n\x1b[2J\u{9b}\u{202e}é"), r"a\tb\n\u{1b}[2J\u{9b}\u{202e}é");
    }

    #[test]
    fn clipping_counts_columns_not_characters() {
        assert_eq!(clip("東京都庁", 8), "東京都庁");
        assert_eq!(clip("東京都庁", 6), "東京…");
        assert!(clip("❤️❤️❤️❤️", 4).width() <= 4);
    }
}
