//! Finds JSON's rows, without checking their syntax.

use std::ops::Range;

use crate::data::json::parts::string_end;
use crate::format::text::blocks::next_line;

/// The layouts: an object on each line, objects of any number of lines, and one array of objects.
pub const LINES: usize = 0;
pub const SEQUENCE: usize = 1;
pub const ARRAY: usize = 2;

/// A row's place in its block.
pub type Row = Range<usize>;

pub fn layout(head: &[u8]) -> usize {
    let head = head.trim_ascii_start();
    let line = next_line(head, 0).map_or(head, |(end, _)| &head[..end]);
    match (head.first(), value_end(head, 0)) {
        // An array on each line is a row, unless it holds the rows.
        (Some(b'['), Some(end))
            if end == line.trim_ascii_end().len()
                && head[end..].trim_ascii_start().starts_with(b"[")
                && !matches!(head[1..].trim_ascii_start(), [b'{' | b']', ..]) =>
        {
            LINES
        }
        (Some(b'['), _) => ARRAY,
        (Some(b'{'), Some(end)) if end == line.trim_ascii_end().len() => LINES,
        (Some(b'{'), None) if line.len() == head.len() => LINES,
        // A first line that is only cut short is followed by a whole object.
        (Some(b'{'), None) if head[line.len()..].trim_ascii_start().starts_with(b"{") && !line.ends_with(b"[") => LINES,
        (Some(b'{'), _) => SEQUENCE,
        _ => LINES,
    }
}

/// Lists the whole rows, and returns their bytes.
pub fn find(text: &[u8], layout: usize, rows: &mut Vec<Row>) -> usize {
    let mut done = 0;
    rows.clear();
    if layout == LINES {
        while let Some((end, next)) = next_line(text, done) {
            rows.extend((!text[done..end].trim_ascii().is_empty()).then_some(done..end));
            done = next;
        }
        return done;
    }
    let after_spaces = |at: usize| text.len() - text[at..].trim_ascii_start().len();
    loop {
        let at = after_spaces(done);
        let Some(&first) = text.get(at) else { return at };
        let start = after_spaces(at + usize::from(layout == ARRAY && first == b'['));
        let is_none = layout == ARRAY && text.get(start) == Some(&b']');
        let end = match text.get(start) {
            _ if is_none => Some(start),
            // Such an item must not hide the array's end.
            Some(b'"') if layout == ARRAY => string_end(text, start),
            Some(next) if layout == ARRAY && !b"{[".contains(next) => {
                memchr::memchr3(b',', b']', b'\n', &text[start..]).map(|length| start + length)
            }
            _ => value_end(text, start),
        };
        let Some(end) = end else { return done };
        done = match text.get(after_spaces(end)) {
            _ if layout == SEQUENCE => end,
            Some(b']') => after_spaces(end) + 1,
            // A task's text ends at a comma. That of a file that was cut short has an LF after it.
            Some(b',') if matches!(&text[after_spaces(end) + 1..], rest @ [_, ..] if rest.trim_ascii_start().is_empty()) =>
            {
                return done;
            }
            Some(b',') => after_spaces(end) + 1,
            None => return done,
            Some(_) => end,
        };
        rows.extend((!is_none).then_some(start..end));
    }
}

/// Where the object or array at `start` ends. Anything else is no row, and ends with its line.
fn value_end(text: &[u8], start: usize) -> Option<usize> {
    if !b"{[".contains(text.get(start)?) {
        return next_line(text, start).map(|(end, _)| end);
    }
    let (mut at, mut depth) = (start, 0);
    loop {
        match text.get(at)? {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            b'"' => at = string_end(text, at)? - 1,
            _ => {}
        }
        at += 1;
    }
}
