//! Takes objects and arrays apart one level at a time, and checks their syntax. Values stay text.
//!
//! Beyond the standard, a part may be `NaN` or `Infinity`, as Python writes them.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::window;

/// The offset of the first byte that is not JSON.
pub type Scanned = Result<(), usize>;

/// Only this deep may an object or array hold `NaN`. Our own scan takes the stack, so deeper ones are left to a library.
const MOST_LENIENT_DEPTH: usize = 32;

/// Calls `visit` with each key, in its quotes, and value of an object.
#[inline]
pub fn members<'a>(object: &'a str, visit: &mut impl FnMut(&'a str, &'a str)) -> Scanned {
    let mut cursor = Cursor { text: object, at: 0, depth: 0 };
    let scanned = cursor.each(*b"{}", |cursor| cursor.member().map(|(key, value)| visit(key, value)));
    cursor.finish(scanned)
}

/// Calls `visit` with each item of an array.
pub fn items<'a>(array: &'a str, visit: &mut impl FnMut(&'a str)) -> Scanned {
    let mut cursor = Cursor { text: array, at: 0, depth: 0 };
    let scanned = cursor.each(*b"[]", |cursor| cursor.value().map(&mut *visit));
    cursor.finish(scanned)
}

/// The one value of a document, without the spaces around it.
pub fn document(text: &str) -> Result<&str, usize> {
    let mut cursor = Cursor { text, at: 0, depth: 0 };
    let value = cursor.value();
    cursor.finish(value.map(drop)).map(|()| value.unwrap_or_default())
}

/// Appends valid JSON without the spaces between its tokens.
pub fn minify(json: &str, push: &mut impl FnMut(&str)) {
    let (bytes, mut start, mut at) = (json.as_bytes(), 0, 0);
    while let Some(byte) = bytes.get(at) {
        at = match byte {
            b'"' => string_end(bytes, at).unwrap_or(bytes.len()),
            b' ' | b'\t' | b'\n' | b'\r' => {
                push(&json[std::mem::replace(&mut start, at + 1)..at]);
                at + 1
            }
            _ => at + 1,
        };
    }
    push(&json[start..]);
}

/// As [`unquote`], where a string with half of a surrogate pair keeps its escapes.
pub fn text(value: &str) -> Cow<'_, str> {
    unquote(value).unwrap_or_else(|| value[1..value.len() - 1].into())
}

/// A string's text, or any other value as it is. `None` if an escape is not a character.
#[inline]
pub fn unquote(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if has_escape(text) => {
            let mut unescaped = String::with_capacity(text.len());
            unescape(value, &mut unescaped).map(|()| unescaped.into())
        }
        text => Some(text.unwrap_or(value).into()),
    }
}

#[inline(always)]
pub fn has_escape(text: &str) -> bool {
    let found = |at| window::equal(window::load(text.as_bytes(), at), b'\\') != 0;
    if text.len() < window::BYTES {
        return text.bytes().fold(false, |found, byte| found | (byte == b'\\'));
    }
    (0..text.len() - window::BYTES).step_by(window::BYTES).any(found) || found(text.len() - window::BYTES)
}

/// Replaces `out` with the text of a string in its quotes. `None` if an escape is not a character.
pub fn unescape(string: &str, out: &mut String) -> Option<()> {
    let (text, mut done) = (string.get(1..string.len() - 1)?, 0);
    out.clear();
    while let Some(length) = memchr::memchr(b'\\', &text.as_bytes()[done..]) {
        out.push_str(&text[done..done + length]);
        done += length + 2;
        out.push(match text.as_bytes().get(done - 1)? {
            &byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'n' => '\n',
            b't' => '\t',
            _ => return serde_json::from_str(string).ok().map(|whole| *out = whole),
        });
    }
    out.push_str(&text[done..]);
    Some(())
}

/// The end of the value that starts right at `start`, if it is one.
#[inline(always)]
pub fn value_end(text: &str, start: usize) -> Option<usize> {
    Cursor { text, at: start, depth: 0 }.end_of_value(*text.as_bytes().get(start)?)
}

/// The end of the string whose opening quote is at `start`.
#[inline(always)]
pub fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    while at < text.len() {
        let window = window::load(text, at);
        let (quotes, escapes) = (window::equal(window, b'"'), window::equal(window, b'\\'));
        let first = (quotes | escapes | 1 << window::BYTES).trailing_zeros();
        at += first as usize;
        if quotes >> first & 1 == 1 {
            return Some(at + 1);
        }
        at += 2 * (escapes >> first & 1) as usize;
    }
    None
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn each(&mut self, [open, close]: [u8; 2], mut part: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(open).then_some(())?;
        if self.eat(close) {
            return Some(());
        }
        loop {
            part(self)?;
            if !self.eat(b',') {
                return self.eat(close).then_some(());
            }
        }
    }

    #[inline(always)]
    fn finish(mut self, scanned: Option<()>) -> Scanned {
        if scanned.is_some() && self.peek().is_none() { Ok(()) } else { Err(self.at) }
    }

    #[inline(always)]
    fn member(&mut self) -> Option<(&'a str, &'a str)> {
        let key = self.value().filter(|key| key.starts_with('"'))?;
        self.eat(b':').then_some(())?;
        Some((key, self.value()?))
    }

    /// The end of an object or an array.
    #[inline(never)]
    fn nested_end(mut self, first: u8) -> Option<usize> {
        self.depth += 1;
        if self.depth > MOST_LENIENT_DEPTH {
            let mut values = serde_json::Deserializer::from_str(self.text.get(self.at..)?).into_iter::<IgnoredAny>();
            return values.next()?.ok().map(|_| self.at + values.byte_offset());
        }
        match first {
            b'{' => self.each(*b"{}", |cursor| cursor.member().map(drop)),
            _ => self.each(*b"[]", |cursor| cursor.value().map(drop)),
        }?;
        Some(self.at)
    }

    /// The next byte that is not a space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        self.at = self.end_of_value(first)?;
        self.text.get(start..self.at)
    }

    #[inline(always)]
    fn end_of_value(self, first: u8) -> Option<usize> {
        let (start, bytes) = (self.at, self.text.as_bytes());
        match first {
            b'"' => string_end(bytes, start),
            b'{' | b'[' => self.nested_end(first),
            _ => number_end(bytes, start).or_else(|| {
                let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
                words.iter().find(|word| bytes[start..].starts_with(word.as_bytes())).map(|word| start + word.len())
            }),
        }
    }
}

#[inline(always)]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let digits = |at: usize| {
        let mut end = at;
        loop {
            let count = window::between(window::load(text, end), b'0', b'9').trailing_ones() as usize;
            end += count;
            if count < window::BYTES {
                return (end > at).then_some(end);
            }
        }
    };
    let first = start + usize::from(text[start] == b'-');
    let mut at = if text.get(first) == Some(&b'0') { first + 1 } else { digits(first)? };
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::value::RawValue;

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn arrays_come_apart_as_serde_json_has_them(
            items in prop::collection::vec(r#""([a#é\]]|\\"|\\\\){0,12}"|-?[01]{1,2}(\.5?)?(e-?1?)?|null|true|\{"a": ?\[1?,?\]\}|"?"#, 0..4),
            comma in ", | ,|,,| ",
        ) {
            let (text, mut found) = (format!(" [{}] ", items.join(&comma)), Vec::new());
            let expected = serde_json::from_str::<Vec<&RawValue>>(&text).ok();
            let expected = expected.map(|items| items.into_iter().map(RawValue::get).collect::<Vec<_>>());
            prop_assert_eq!(super::items(&text, &mut |item| found.push(item)).ok().map(|()| found), expected);
        }
    }
}
