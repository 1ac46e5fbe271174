//! Finds JSON's rows, and takes objects and arrays apart one level at a time. Values stay text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::io::blocks::next_line;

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
        let is_led = layout == ARRAY && first == b'[';
        let start = after_spaces(at + usize::from(is_led));
        let is_none = is_led && text.get(start) == Some(&b']');
        let Some(end) = (if is_none { Some(start) } else { value_end(text, start) }) else { return done };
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
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
}

/// Calls `visit` with each key, in its quotes, and value of an object.
pub fn members<'a>(object: &'a str, visit: &mut impl FnMut(&'a str, &'a str)) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(object);
    reader.deserialize_map(Parts(visit))?;
    reader.end()
}

/// Calls `visit` with each item of an array.
pub fn items<'a>(array: &'a str, visit: &mut impl FnMut(&'a str)) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(array).deserialize_seq(Parts(&mut |_, item| visit(item)))
}

/// A string's text, or any other value as it is. `None` if an escape is half a character.
#[inline]
pub fn unquote(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.as_bytes().contains(&b'\\') => serde_json::from_str(value).ok().map(Cow::Owned),
        text => Some(text.unwrap_or(value).into()),
    }
}

struct Parts<'f, F>(&'f mut F);

impl<'a, F: FnMut(&'a str, &'a str)> Visitor<'a> for Parts<'_, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(key.get(), value.get());
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0("", item.get());
        }
        Ok(())
    }
}
