//! Regular expressions, in RE2's syntax. Matching takes time linear in the text.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder};
use regex::{CaptureLocations, Regex, RegexBuilder};

use super::builtin::{Builtin, Call, Kernel, function, integer};
use super::record::struct_pack;
use crate::data::Value;
use crate::data::types::TEXT;
use crate::data::views::Substrings;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("regexp_matches(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> BOOLEAN")
        .about("Whether the pattern occurs. Options: `i` ignores case, `s` lets `.` match a line break, `l` takes the \
                pattern literally.", "regexp_matches('a1', '\\d')", "true")
        .binds(|call| bind_options(call, 2)).prepares(|args| prepare(args, 2, false, test)).fails_if(has_varying_pattern),
    function("regexp_full_match(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> BOOLEAN")
        .about("Whether the pattern matches the whole text, as `SIMILAR TO` and `~` test.", "regexp_full_match('a1', '\\d')", "false")
        .binds(|call| bind_options(call, 2)).prepares(|args| prepare(args, 2, true, test)).fails_if(has_varying_pattern),
    function("regexp_extract(text VARCHAR, pattern VARCHAR, group? BIGINT|VARCHAR[], options? VARCHAR) -> VARCHAR; \
              regexp_extract(text VARCHAR, pattern VARCHAR, options VARCHAR) -> VARCHAR")
        .about("The first match, or a group of it, or `''`. A list of names gives the groups as a struct.",
            "regexp_extract('ab12', '[a-z]+(\\d+)', 1)", "12")
        .binds(bind_extract).prepares(|args| prepare(args, 3, false, extract)).fails_if(has_varying_pattern),
    function("regexp_extract_all(text VARCHAR, pattern VARCHAR, group? BIGINT, options? VARCHAR) -> VARCHAR[]")
        .about("Every match, or a group of each.", "regexp_extract_all('1a22', '\\d+')", "[1, 22]")
        .binds(|call| bind_options(call, 3)).prepares(|args| prepare(args, 3, false, extract_all)),
    function("regexp_replace(text VARCHAR, pattern VARCHAR, replacement VARCHAR, options? VARCHAR) -> VARCHAR")
        .about("Replaces the first match, or all with the option `g`. `\\1` is a group.", "regexp_replace('ab', '(a)(b)', '\\2\\1')", "ba")
        .binds(|call| bind_options(call, 3)).prepares(|args| prepare(args, 3, false, replace)),
    function("regexp_split_to_array(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> VARCHAR[]")
        .aliases(&["string_split_regex", "str_split_regex"])
        .about("The parts between matches.", "regexp_split_to_array('a, b;c', '[,;] ?')", "[a, b, c]")
        .binds(|call| bind_options(call, 2)).sees_nulls()
        .prepares(|args| prepare(args, 2, false, split)).fails_if(has_varying_pattern),
    function("regexp_escape(text VARCHAR) -> VARCHAR").about("A pattern that matches this text.", "regexp_escape('a.b')", "a\\.b")
        .runs(|args| super::text::rewrite(args, |text, out| {
            for next in text.chars() {
                out.extend((next.is_ascii() && !next.is_ascii_alphanumeric() && next != '_').then_some('\\'));
                out.push(next);
            }
        })),
];

fn has_varying_pattern(args: &[Expr], _: &arrow::datatypes::DataType) -> bool {
    args[1].as_value().is_none()
}

fn bind_options(mut call: Call, at: usize) -> Result<Expr> {
    if at < call.args.len() {
        call.constant(at)?;
    }
    call.finish()
}

fn bind_extract(mut bound: Call) -> Result<Expr> {
    if bound.args.len() == 2 || bound.type_of(2) == TEXT {
        bound.args.insert(2, integer(0));
    }
    let Value::Nested(names) = bound.constant(2)? else { return bind_options(bound, 3) };
    let fields = names.into_iter().zip(1..).map(|(name, group)| {
        let Value::Text(name) = name else { return Err(Error::invalid("the name of a group cannot be NULL")) };
        let mut args = bound.args.clone();
        args[2] = integer(group);
        Ok((name, (bound.call)("regexp_extract", args)?))
    });
    struct_pack(fields.collect::<Result<_>>()?)
}

#[derive(Clone, Copy, Default)]
struct Options {
    ignores_case: bool,
    is_literal: bool,
    dot_matches_all: bool,
    is_global: bool,
    is_anchored: bool,
}

struct Pattern {
    text: String,
    regex: Regex,
}

/// The compiled pattern of each row. The last is kept, so a constant is compiled once.
struct Patterns<'a> {
    texts: crate::expr::args::Texts<'a>,
    options: Options,
    last: Option<Arc<Pattern>>,
    is_constant: bool,
}

impl Patterns<'_> {
    #[inline]
    fn at(&mut self, row: usize) -> Result<&Regex> {
        let is_current = |last: &Arc<Pattern>| self.is_constant || last.text == self.texts.at(row);
        if !self.last.as_ref().is_some_and(is_current) {
            self.last = Some(compile(self.texts.at(row), self.options)?);
        }
        Ok(&self.last.as_ref().expect("it was just set").regex)
    }
}

fn prepare(
    args: &[Expr],
    options_at: usize,
    is_anchored: bool,
    kernel: fn(&Args, Patterns) -> Result<ArrayRef>,
) -> Result<Kernel> {
    let mut options = Options { is_anchored, ..Options::default() };
    for letter in args.get(options_at).and_then(Expr::as_text).unwrap_or_default().chars() {
        match letter {
            'c' | 'i' => options.ignores_case = letter == 'i',
            'm' | 'n' | 'p' | 's' => options.dot_matches_all = letter == 's',
            'l' => options.is_literal = true,
            'g' => options.is_global = true,
            ' ' => {}
            _ => return Err(Error::invalid(format!("a regular expression has no option {letter:?}"))),
        }
    }
    let constant = args[1].as_text().map(|pattern| compile(pattern, options)).transpose()?;
    Ok(Box::new(move |args| {
        kernel(
            args,
            Patterns { texts: args.texts(1), options, last: constant.clone(), is_constant: constant.is_some() },
        )
    }))
}

fn compile(pattern: &str, options: Options) -> Result<Arc<Pattern>> {
    let translated = if options.is_literal { regex::escape(pattern) } else { translate(pattern) };
    let build = |pattern: &str| {
        let mut builder = RegexBuilder::new(pattern);
        builder.case_insensitive(options.ignores_case).dot_matches_new_line(options.dot_matches_all).build()
    };
    // It is checked alone first, since `a)(b` would be valid inside a group.
    let regex = build(&translated)
        .and_then(|regex| if options.is_anchored { build(&format!(r"\A(?:{translated})\z")) } else { Ok(regex) });
    let regex = regex.map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::invalid(format!(
            "{} is not a regular expression: {reason}",
            Expr::text(pattern).to_sql(&|_| String::new())
        ))
    })?;
    Ok(Arc::new(Pattern { text: pattern.into(), regex }))
}

/// RE2's syntax as the `regex` crate's. In RE2 `\d \s \w \b` know only ASCII, classes do not nest,
/// and a brace that starts no count is a character.
fn translate(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    // Inside a class, where its items start in `out`.
    let mut class = None;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match (next, class) {
            ('\\', _) => rest = translate_escape(rest, &mut out),
            ('[', None) => {
                out.push_str(if rest.starts_with('^') { "[^" } else { "[" });
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class = Some(out.len());
            }
            ('[', Some(_)) if let Some((name, after)) = rest.split_once(":]").filter(|_| rest.starts_with(':')) => {
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('{', None) if !starts_with_count(rest) => out.push_str(r"\{"),
            _ => out.push(next),
        }
    }
    out
}

/// Translates what follows a backslash, and gives the rest.
fn translate_escape<'a>(pattern: &'a str, out: &mut String) -> &'a str {
    let mut chars = pattern.chars();
    match chars.next() {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('B') => out.push_str(r"(?-u:\B)"),
        Some(plain @ ('<' | '>')) => out.push(plain),
        Some('Q') => {
            let (quoted, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
            out.push_str(&regex::escape(quoted));
            return rest;
        }
        Some('p' | 'P' | 'x') if let Some(end) = pattern.find('}').filter(|_| chars.as_str().starts_with('{')) => {
            out.extend(["\\", &pattern[..=end]]);
            return &pattern[end + 1..];
        }
        other => out.extend(['\\'].into_iter().chain(other)),
    }
    chars.as_str()
}

fn starts_with_count(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let bounds = rest.split_once('}').map(|(count, _)| count.split_once(',').unwrap_or((count, "")));
    bounds.is_some_and(|(least, most)| !least.is_empty() && digits(least) && digits(most))
}

fn test(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    args.try_test(&mut |row| Ok(patterns.at(row)?.is_match(texts.at(row))))
}

/// Finds a match at or after `start`. Noting its `groups` too is slower.
fn search(regex: &Regex, text: &str, start: usize, groups: Option<&mut CaptureLocations>) -> Option<Range<usize>> {
    match groups {
        Some(groups) => regex.captures_read_at(groups, text, start),
        None => regex.find_at(text, start),
    }
    .map(|found| found.range())
}

/// Where to search after a match, if the text goes on.
fn resume(text: &str, found: &Range<usize>) -> Option<usize> {
    if found.is_empty() { Some(found.end + text[found.end..].chars().next()?.len_utf8()) } else { Some(found.end) }
}

/// The places of groups, for whichever pattern a row has.
#[derive(Default)]
struct Groups(Option<CaptureLocations>);

impl Groups {
    fn of(&mut self, regex: &Regex, is_constant: bool) -> &mut CaptureLocations {
        self.0.take_if(|_| !is_constant);
        self.0.get_or_insert_with(|| regex.capture_locations())
    }

    fn get(&self, group: usize, found: &Range<usize>) -> Option<Range<usize>> {
        if group == 0 { Some(found.clone()) } else { self.0.as_ref()?.get(group).map(|(start, end)| start..end) }
    }
}

fn extract(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    let group = usize::try_from(args.values::<i64>(2).at(0)).unwrap_or(usize::MAX / 4).min(u32::MAX as usize);
    let (mut slices, mut groups, is_constant) =
        (Substrings::new(texts.column, args.rows), Groups::default(), patterns.is_constant);
    let nulls = args.try_for_each(|row, valid| {
        let (source, mut part) = (slices.whole(texts.index(row)), None);
        if valid {
            let regex = patterns.at(row)?;
            let found = search(regex, source.text(), 0, (group > 0).then(|| groups.of(regex, is_constant)));
            part = found.and_then(|found| groups.get(group, &found));
        }
        slices.push(&source, part.unwrap_or(0..0));
        Ok(valid)
    })?;
    Ok(slices.finish(nulls))
}

fn extract_all(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    let (numbers, is_constant) = (args.integers_or(2, 0), patterns.is_constant);
    let (mut slices, mut groups, mut valid) =
        (Substrings::new(texts.column, args.rows), Groups::default(), NullBufferBuilder::new(0));
    let ends = args.list_ends(&mut |row| {
        let (source, regex) = (slices.whole(texts.index(row)), patterns.at(row)?);
        let group = usize::try_from(numbers.at(row)).ok().filter(|&group| group < regex.captures_len());
        let group = group.ok_or_else(|| no_group(args, row, numbers.at(row)))?;
        let mut start = Some(0);
        while let Some(found) = start
            .and_then(|start| search(regex, source.text(), start, (group > 0).then(|| groups.of(regex, is_constant))))
        {
            let part = groups.get(group, &found);
            valid.append(part.is_some());
            slices.push(&source, part.unwrap_or(0..0));
            start = resume(source.text(), &found);
        }
        Ok(slices.count())
    })?;
    ends.of(slices.finish(valid.finish()))
}

fn no_group(args: &Args, row: usize, group: i64) -> Error {
    Error::data(format!("the pattern {} has no group {group}", args.show(1, row)))
}

fn replace(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let (texts, replacements, mut groups) = (args.texts(0), args.texts(2), Groups::default());
    let (is_global, is_constant) = (patterns.options.is_global, patterns.is_constant);
    args.try_write(&mut |row, out| {
        let (text, replacement, regex) = (texts.at(row), replacements.at(row), patterns.at(row)?);
        let (has_groups, mut start, mut copied) = (replacement.contains('\\'), Some(0), None);
        while let Some(found) =
            start.and_then(|start| search(regex, text, start, has_groups.then(|| groups.of(regex, is_constant))))
        {
            start = resume(text, &found).filter(|_| is_global);
            // An empty match that touches the one before it does not count.
            if found.is_empty() && copied == Some(found.start) {
                continue;
            }
            out.push_str(&text[copied.replace(found.end).unwrap_or(0)..found.start]);
            let mut rest = replacement;
            while let Some((before, after)) = rest.split_once('\\') {
                out.push_str(before);
                match after.bytes().next() {
                    Some(b'\\') => out.push('\\'),
                    Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < regex.captures_len() => {
                        out.push_str(&text[groups.get((digit - b'0').into(), &found).unwrap_or(0..0)]);
                    }
                    Some(digit @ b'0'..=b'9') => return Err(no_group(args, row, (digit - b'0').into())),
                    _ => return Err(Error::data(format!("in {}, \\ needs a digit or \\ after it", args.show(2, row)))),
                }
                rest = &after[1..];
            }
            out.push_str(rest);
            crate::expr::args::check_text_bytes(out.len())?;
        }
        out.push_str(&text[copied.unwrap_or(0)..]);
        Ok(true)
    })
}

fn split(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    let mut slices = Substrings::new(texts.column, args.rows);
    let ends = args.only(0..1).list_ends(&mut |row| {
        let (source, mut start) = (slices.whole(texts.index(row)), 0);
        let regex = if args.is_null(1, row) { None } else { Some(patterns.at(row)?) };
        while let Some(found) =
            regex.filter(|_| start < source.text().len()).and_then(|regex| regex.find(&source.text()[start..]))
        {
            // An empty match at the start gives one character, unless that is the last.
            let (end, next) = match resume(&source.text()[start..], &found.range()) {
                Some(after) if found.end() == 0 && start + after < source.text().len() => (after, after),
                _ if found.end() == 0 => break,
                _ => (found.start(), found.end()),
            };
            slices.push(&source, start..start + end);
            start += next;
        }
        slices.push(&source, start..source.text().len());
        Ok(slices.count())
    })?;
    ends.of(slices.finish(None))
}
