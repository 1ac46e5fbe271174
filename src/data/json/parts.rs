//! Takes objects and arrays apart one level at a time, and checks their syntax. Values stay text.
//!
//! Beyond the standard, a part may be `NaN` or `Infinity`, as Python writes them.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// The offset of the first byte that is not JSON.
pub type Scanned = Result<(), usize>;

/// Only this deep may an object or array hold `NaN`, since looking for one takes the stack.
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
        Some(text) if text.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
            serde_json::from_str(value).ok().map(Cow::Owned)
        }
        text => Some(text.unwrap_or(value).into()),
    }
}

/// The end of the string whose opening quote is at `start`.
#[inline(always)]
pub fn string_end(text: &[u8], start: usize) -> Option<usize> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let mut at = start + 1;
    loop {
        // Most strings are too short for memchr to pay.
        while let Some(word) = text.get(at..)?.first_chunk().copied().map(u64::from_le_bytes) {
            let equal = |byte: u8| (word ^ (EACH_BYTE * u64::from(byte))).wrapping_sub(EACH_BYTE) & !word;
            let found = (equal(b'"') | equal(b'\\')) & (EACH_BYTE * 0x80);
            at += found.trailing_zeros() as usize / 8;
            if found != 0 {
                break;
            }
        }
        match text.get(at)? {
            b'"' => return Some(at + 1),
            byte => at += 1 + usize::from(*byte == b'\\'),
        }
    }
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

    /// The end of an object or array that the standard does not allow.
    #[cold]
    #[inline(never)]
    fn lenient_end(mut self) -> Option<usize> {
        self.depth += 1;
        match self.peek().filter(|_| self.depth <= MOST_LENIENT_DEPTH)? {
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
        let (first, start, bytes) = (self.peek()?, self.at, self.text.as_bytes());
        self.at = match first {
            b'"' => string_end(bytes, start)?,
            b'{' | b'[' => {
                let mut values = serde_json::Deserializer::from_str(self.text.get(start..)?).into_iter::<IgnoredAny>();
                values.next()?.ok().map(|_| start + values.byte_offset()).or_else(|| self.lenient_end())?
            }
            _ => number_end(bytes, start).or_else(|| {
                let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
                words.iter().find(|word| bytes[start..].starts_with(word.as_bytes())).map(|word| start + word.len())
            })?,
        };
        self.text.get(start..self.at)
    }
}

#[inline(always)]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let digits = |at: usize| {
        let count = text.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(at + count)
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
