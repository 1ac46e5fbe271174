//! LIKE and the tests for a fixed part of a text.

use arrow::array::{ArrayRef, ByteView};
use memchr::memmem::Finder;

use super::builtin::{Builtin, Call, Kernel, function};
use super::text::to_lower;
use crate::data::views::INLINE_BYTES;
use crate::error::{Error, Result};
use crate::expr::args::{Args, Texts};
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("like(text VARCHAR, pattern VARCHAR, escape? VARCHAR) -> BOOLEAN").aliases(&["like_escape", "~~"])
        .about("`text LIKE pattern`: `%` is any text and `_` any character.", "'abc' LIKE 'a_%'", "true")
        .binds(bind_like).prepares(|args| like(args, false)).fails_if(|args, _| args.len() > 2),
    function("ilike(text VARCHAR, pattern VARCHAR, escape? VARCHAR) -> BOOLEAN").aliases(&["ilike_escape", "~~*"])
        .about("`text ILIKE pattern`: LIKE that ignores case.", "'ABC' ILIKE 'a%'", "true")
        .binds(bind_like).prepares(|args| like(args, true)).fails_if(|args, _| args.len() > 2),
    function("not_like_escape(text VARCHAR, pattern VARCHAR, escape VARCHAR) -> BOOLEAN")
        .about("`text NOT LIKE pattern ESCAPE escape`.", "not_like_escape('a%', 'a$%', '$')", "false")
        .binds(|call| Ok(Expr::Not(call.delegate("like")?.into()))),
    function("not_ilike_escape(text VARCHAR, pattern VARCHAR, escape VARCHAR) -> BOOLEAN")
        .about("The same for ILIKE.", "not_ilike_escape('A%', 'a$%', '$')", "false")
        .binds(|call| Ok(Expr::Not(call.delegate("ilike")?.into()))),
    function("~~~(text VARCHAR, pattern VARCHAR) -> BOOLEAN")
        .about("`text GLOB pattern`, with a constant pattern of `*`, `?`, `[a-c]` and `[!a-c]`.", "'abc' GLOB '[a-c]*'", "true")
        .binds(|mut call| {
            call.constant(1)?;
            if let Some(pattern) = call.args[1].as_text() {
                call.args[1] = Expr::text(&glob_as_regex(pattern));
            }
            call.delegate("regexp_full_match")
        }),
    function("starts_with(text VARCHAR, prefix VARCHAR) -> BOOLEAN").aliases(&["prefix", "^@"])
        .about("Whether the text begins with `prefix`.", "starts_with('abc', 'ab')", "true")
        .runs(|args| test(args, |text, prefix| text.starts_with(prefix))),
    function("ends_with(text VARCHAR, suffix VARCHAR) -> BOOLEAN").aliases(&["suffix"])
        .about("Whether the text ends with `suffix`.", "ends_with('abc', 'bc')", "true")
        .runs(|args| test(args, |text, suffix| text.ends_with(suffix))),
    function("contains(text VARCHAR, part VARCHAR) -> BOOLEAN; contains(whole LIST|MAP, item ANY) -> BOOLEAN")
        .about("Whether a text holds a part, a list an item, or a map a key.", "contains('abc', 'b')", "true")
        .binds(|call| match call.type_of(0) {
            arrow::datatypes::DataType::List(_) => call.delegate("list_contains"),
            arrow::datatypes::DataType::Map(..) => call.delegate("map_contains"),
            _ => call.finish(),
        })
        .runs(|args| {
            let parts = args.texts(1);
            if parts.column.views().len() > 1 {
                return test(args, |text, part| text.contains(part));
            }
            let finder = Finder::new(parts.at(0));
            args.test(occurs(args.texts(0), &finder))
        }),
];

fn test(args: &Args, holds: impl Fn(&str, &str) -> bool) -> Result<ArrayRef> {
    let (texts, parts) = (args.texts(0), args.texts(1));
    args.test(|row| holds(texts.at(row), parts.at(row)))
}

/// Tells, for rows in order, whether their text holds a part.
///
/// A search costs more to start than to run over a short text. So where texts lie one after another, as
/// those of a page do, one search runs on through the rows that follow, and answers for all up to its find.
fn occurs<'a>(texts: Texts<'a>, finder: &'a Finder) -> impl FnMut(usize) -> bool + 'a {
    const AHEAD_BYTES: usize = 4096;
    let (views, buffers, length) = (&texts.column.views()[..], texts.column.data_buffers(), finder.needle().len());
    // The buffer of the last search, the places in it at which no occurrence starts, and whether one follows them.
    let (mut searched, mut clear, mut is_followed) = (u32::MAX, 0..0, false);
    let mut last_end = 0;
    move |row| {
        let view = ByteView::from(views[texts.index(row)]);
        let (start, end) = (view.offset as usize, view.offset as usize + view.length as usize);
        if (view.length as usize) < length {
            return false;
        } else if view.length as usize <= INLINE_BYTES {
            return finder.find(texts.at(row).as_bytes()).is_some();
        }
        let is_next = start.wrapping_sub(std::mem::replace(&mut last_end, end)) < AHEAD_BYTES / 16;
        let is_known = searched == view.buffer_index && (clear.start..=clear.end).contains(&start);
        if !is_known || !is_followed && clear.end + length <= end {
            let buffer = &buffers[view.buffer_index as usize];
            let stop = if is_next { buffer.len().min(end + AHEAD_BYTES) } else { end };
            let found = finder.find(&buffer[start..stop]);
            (searched, is_followed) = (view.buffer_index, found.is_some());
            clear = start..found.map_or(stop + 1 - length, |at| start + at);
        }
        is_followed && clear.end + length <= end
    }
}

/// The fixed text that every match of a pattern with no escape begins with.
pub fn like_prefix(pattern: &str) -> &str {
    pattern.split(['%', '_']).next().unwrap_or_default()
}

/// A pattern with an open class or escape matches nothing.
fn glob_as_regex(pattern: &str) -> String {
    let literal = |next: char| format!(r"\x{{{:x}}}", u32::from(next));
    let translate = || {
        let (mut out, mut chars) = (String::from("(?s)"), pattern.chars().peekable());
        while let Some(next) = chars.next() {
            match next {
                '*' => out.push_str(".*"),
                '?' => out.push('.'),
                '\\' => out += &literal(chars.next()?),
                '[' => {
                    out.push_str(if chars.next_if_eq(&'!').is_some() { "[^" } else { "[" });
                    out += &literal(chars.next()?);
                    while let Some(next) = Some(chars.next()?).filter(|&next| next != ']') {
                        out += &if next == '-' { next.into() } else { literal(next) };
                    }
                    out.push(']');
                }
                _ => out += &literal(next),
            }
        }
        Some(out)
    };
    translate().unwrap_or(r"\z.".into())
}

fn bind_like(mut call: Call) -> Result<Expr> {
    if call.args.len() > 2 {
        call.constant(2)?;
    }
    call.finish()
}

fn like(args: &[Expr], ignores_case: bool) -> Result<Kernel> {
    let mut escapes = args.get(2).and_then(Expr::as_text).unwrap_or_default().chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err(Error::invalid("the ESCAPE of a LIKE must be one character"));
    };
    let compile = move |pattern: &str| Pattern::new(pattern, escape, ignores_case);
    let constant = args[1].as_text().map(compile).transpose()?;
    Ok(Box::new(move |args| {
        let (texts, patterns, mut lower) = (args.texts(0), args.texts(1), String::new());
        let mut in_lower = |row: usize, holds: &dyn Fn(&str) -> bool| {
            lower.clear();
            to_lower(texts.at(row), &mut lower);
            holds(&lower)
        };
        match (&constant, ignores_case) {
            (Some(pattern), true) => args.test(|row| in_lower(row, &|text| pattern.matches(text))),
            (Some(pattern), false) if let Some((part, is_enough)) = pattern.longest_inner_part() => {
                let mut occurs = occurs(texts, part);
                args.test(|row| occurs(row) && (is_enough || pattern.matches(texts.at(row))))
            }
            (Some(pattern), false) => args.test(|row| pattern.matches(texts.at(row))),
            (None, false) if escape.is_none() => args.test(|row| matches_once(texts.at(row), patterns.at(row))),
            (None, true) if escape.is_none() => {
                let mut pattern = String::new();
                args.test(|row| {
                    pattern.clear();
                    to_lower(patterns.at(row), &mut pattern);
                    in_lower(row, &|text| matches_once(text, &pattern))
                })
            }
            (None, _) => args.try_test(&mut |row| {
                let pattern = compile(patterns.at(row))?;
                Ok(if ignores_case {
                    in_lower(row, &|text| pattern.matches(text))
                } else {
                    pattern.matches(texts.at(row))
                })
            }),
        }
    }))
}

/// LIKE with no escape, for a pattern that is not worth compiling. Only the last `%` is ever tried again.
#[inline]
fn matches_once(text: &str, pattern: &str) -> bool {
    let (bytes, pattern) = (text.as_bytes(), pattern.as_bytes());
    let (mut at, mut next, mut last_any) = (0, 0, None);
    loop {
        match (bytes.get(at), pattern.get(next)) {
            (_, Some(b'%')) if next + 1 == pattern.len() => return true,
            (_, Some(b'%')) => {
                next += 1;
                last_any = Some((at, next));
            }
            (Some(_), Some(b'_')) => (at, next) = (text.ceil_char_boundary(at + 1), next + 1),
            (Some(byte), Some(wanted)) if byte == wanted => (at, next) = (at + 1, next + 1),
            (None, wanted) => return wanted.is_none(),
            (Some(_), _) => {
                let Some((taken, after)) = last_any else { return false };
                (at, next) = (text.ceil_char_boundary(taken + 1), after);
                if !matches!(pattern[next], b'_' | b'%') {
                    let Some(skipped) = memchr::memchr(pattern[next], &bytes[at..]) else { return false };
                    at += skipped;
                }
                last_any = Some((at, next));
            }
        }
    }
}

/// What lies between the `%`s of a pattern. The first must start the text and the last must end
/// it. The others are taken as early as they occur, which never has to be undone.
struct Pattern(Vec<Segment>);

enum Segment {
    Fixed(Box<Finder<'static>>),
    /// `None` is `_`.
    Loose(Vec<Option<char>>),
}

impl Pattern {
    fn new(pattern: &str, escape: Option<char>, ignores_case: bool) -> Result<Self> {
        let (mut segments, mut current, mut chars) = (Vec::new(), Vec::new(), pattern.chars());
        let fold = |next: char| if ignores_case { next.to_lowercase().next() } else { Some(next) };
        while let Some(next) = chars.next() {
            match next {
                _ if Some(next) == escape => current.push(fold(chars.next().ok_or_else(|| {
                    Error::data(format!("the LIKE pattern {pattern:?} ends with its escape character"))
                })?)),
                '%' => segments.push(Segment::new(std::mem::take(&mut current))),
                '_' => current.push(None),
                _ => current.push(fold(next)),
            }
        }
        segments.push(Segment::new(current));
        Ok(Self(segments))
    }

    /// Fixed text that every match has, away from its ends, and whether to have it is to match.
    fn longest_inner_part(&self) -> Option<(&Finder<'static>, bool)> {
        let [first, middle @ .., last] = &self.0[..] else { return None };
        let is_empty = |end: &Segment| matches!(end, Segment::Fixed(finder) if finder.needle().is_empty());
        let parts =
            middle.iter().filter_map(|part| if let Segment::Fixed(finder) = part { Some(&**finder) } else { None });
        let longest = parts.max_by_key(|finder| finder.needle().len())?;
        is_empty(first).then(|| (longest, middle.len() == 1 && is_empty(last)))
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        let Some(rest) = self.0[0].strip_start(text) else { return false };
        let [_, middle @ .., last] = &self.0[..] else { return rest.is_empty() };
        last.strip_end(rest)
            .and_then(|rest| middle.iter().try_fold(rest, |rest, segment| segment.after(rest)))
            .is_some()
    }
}

impl Segment {
    fn new(chars: Vec<Option<char>>) -> Self {
        match chars.iter().copied().collect::<Option<String>>() {
            Some(text) => Self::Fixed(Finder::new(&text).into_owned().into()),
            None => Self::Loose(chars),
        }
    }

    #[inline]
    fn strip_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Fixed(finder) => {
                let (start, rest) = text.split_at_checked(finder.needle().len())?;
                start.bytes().eq(finder.needle().iter().copied()).then_some(rest)
            }
            Self::Loose(wanted) => {
                let mut chars = text.chars();
                wanted.iter().all(|&wanted| fits(wanted, chars.next())).then_some(chars.as_str())
            }
        }
    }

    #[inline]
    fn strip_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Fixed(finder) => {
                let (rest, end) = text.split_at_checked(text.len().checked_sub(finder.needle().len())?)?;
                end.bytes().eq(finder.needle().iter().copied()).then_some(rest)
            }
            Self::Loose(wanted) => {
                let mut chars = text.chars();
                wanted.iter().rev().all(|&wanted| fits(wanted, chars.next_back())).then_some(chars.as_str())
            }
        }
    }

    /// What follows its first occurrence.
    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Fixed(finder) => Some(&text[finder.find(text.as_bytes())? + finder.needle().len()..]),
            Self::Loose(_) => text.char_indices().find_map(|(start, _)| self.strip_start(&text[start..])),
        }
    }
}

fn fits(wanted: Option<char>, found: Option<char>) -> bool {
    found.is_some() && (wanted.is_none() || wanted == found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn like_agrees_with_a_regular_expression(pattern in "[aé%_]{0,6}", texts in prop::collection::vec("[aéb]{0,6}", 20)) {
            let model = regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
            let compiled = Pattern::new(&pattern, None, false).unwrap();
            for text in texts {
                prop_assert_eq!([compiled.matches(&text), matches_once(&text, &pattern)], [model.is_match(&text); 2]);
            }
        }

        #[test]
        fn a_search_through_neighbours_answers_for_each_text_alone(
            part in "[ab]{0,6}",
            texts in prop::collection::vec("[ab]{0,30}", 2..200),
            skips in prop::collection::vec(0..3usize, 0..30),
        ) {
            let rows = (0..texts.len()).chain(skips.iter().scan(0, |row, skip| {
                *row = (*row + skip) % texts.len();
                Some(*row)
            }));
            let column: ArrayRef = std::sync::Arc::new(arrow::array::StringViewArray::from_iter_values(&texts));
            let finder = Finder::new(&part);
            let mut occurs = occurs(Args::of(&column, &arrow::datatypes::DataType::Boolean).texts(0), &finder);
            for row in rows {
                prop_assert_eq!(occurs(row), texts[row].contains(&part));
            }
        }
    }
}
