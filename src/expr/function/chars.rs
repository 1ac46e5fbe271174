//! Positions in text, counted in characters.

use std::ops::Range;

#[inline]
pub fn count_chars(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.chars().count() }) as i64
}

/// The offset that follows the first `count` characters, within the text.
#[inline]
pub fn after_chars(text: &str, count: i64) -> usize {
    let count = (count.max(0) as usize).min(text.len());
    if text.as_bytes()[..count].is_ascii() {
        count
    } else {
        text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)
    }
}

/// The bytes of the characters `start..end`, counted from 0, that the text has.
#[inline]
pub fn chars_between(text: &str, start: i64, end: i64) -> Range<usize> {
    let from = after_chars(text, start);
    from..from + after_chars(&text[from..], end.saturating_sub(start.max(0)))
}
