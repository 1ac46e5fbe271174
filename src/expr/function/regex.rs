//! Functions of regular expressions, in RE2's syntax.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::datatypes::{DataType, Field};
use foldhash::HashMap;

use super::builtin::{Builtin, Call, Kernel, function, integer};
use super::record::struct_pack;
use super::session::is_special;
use crate::context::lock;
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::data::views::Substrings;
use crate::error::{Error, Result};
use crate::expr::args::{Args, Texts, check_items};
use crate::expr::coerce::cast;
use crate::expr::regex::{Groups, Options, Pattern};
use crate::expr::tree::Expr;

/// The patterns from a column that stay compiled. Each takes some tens of kilobytes.
const MOST_KNOWN_PATTERNS: usize = 512;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("regexp_matches(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> BOOLEAN")
        .about("Whether the pattern occurs. Options: `i` ignores case, `s` lets `.` match a line break, `l` takes the \
                pattern literally.", "regexp_matches('a1', '\\d')", "true")
        .binds(|call| bind_options(call, 2)).costly().prepares(|args| prepare(args, 2, false, test)).fails_if(has_varying_pattern),
    function("regexp_full_match(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> BOOLEAN")
        .about("Whether the pattern matches the whole text, as `SIMILAR TO` and `~` test.", "regexp_full_match('a1', '\\d')", "false")
        .binds(|call| bind_options(call, 2)).costly().prepares(|args| prepare(args, 2, true, test)).fails_if(has_varying_pattern),
    function("regexp_extract(text VARCHAR, pattern VARCHAR, group? BIGINT|VARCHAR[], options? VARCHAR) -> VARCHAR; \
              regexp_extract(text VARCHAR, pattern VARCHAR, options VARCHAR) -> VARCHAR")
        .about("The first match, or a group of it, or `''`. A list of names gives the groups as a struct.",
            "regexp_extract('ab12', '[a-z]+(\\d+)', 1)", "12")
        .binds(bind_extract).costly().prepares(|args| prepare(args, 3, false, extract)).fails_if(has_varying_pattern),
    function("regexp_extract_all(text VARCHAR, pattern VARCHAR, group? BIGINT|VARCHAR[], options? VARCHAR) -> VARCHAR[]")
        .about("Every match, or a group of each. A list of names gives each one's groups as a struct.", "regexp_extract_all('1a22', '\\d+')", "[1, 22]")
        .binds(bind_extract_all).costly().prepares(|args| prepare(args, 3, false, extract_all)),
    function("regexp_replace(text VARCHAR, pattern VARCHAR, replacement VARCHAR, options? VARCHAR) -> VARCHAR")
        .about("Replaces the first match, or all with the option `g`. `\\1` is a group.", "regexp_replace('ab', '(a)(b)', '\\2\\1')", "ba")
        .binds(|call| bind_options(call, 3)).costly().prepares(|args| prepare(args, 3, false, replace)),
    function("regexp_split_to_array(text VARCHAR, pattern VARCHAR, options? VARCHAR) -> VARCHAR[]")
        .aliases(&["string_split_regex", "str_split_regex"])
        .about("The parts between matches.", "regexp_split_to_array('a, b;c', '[,;] ?')", "[a, b, c]")
        .binds(|call| bind_options(call, 2)).sees_nulls()
        .costly().prepares(|args| prepare(args, 2, false, split)).fails_if(has_varying_pattern),
    function("regexp_split_to_table(text VARCHAR, pattern VARCHAR) -> VARCHAR").about("A row for each of those parts.", "regexp_split_to_table('a;b', ';')", "a, b")
        .binds(is_special),
    function("regexp_escape(text VARCHAR) -> VARCHAR").about("A pattern that matches this text.", "regexp_escape('a.b')", "a\\.b")
        .runs(|args| super::text::rewrite(args, |text, out| {
            for next in text.chars() {
                out.extend((next.is_ascii() && !next.is_ascii_alphanumeric() && next != '_').then_some('\\'));
                out.push(next);
            }
        })),
];

fn has_varying_pattern(args: &[Expr], _: &DataType) -> bool {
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
    named_groups(&bound, names)
}

fn bind_extract_all(mut bound: Call) -> Result<Expr> {
    if bound.args.len() == 2 || bound.type_of(2).is_integer() {
        return bind_options(bound, 3);
    }
    let names = bound.constant(2)?.items().to_vec();
    let Expr::Call { args, data_type, .. } = named_groups(&bound, names)? else { return Err(bound.mismatch()) };
    if args.is_empty() {
        return Err(Error::invalid("the list of the groups' names cannot be empty"));
    }
    let named =
        DataType::Struct(types::fields(&data_type).iter().map(|field| Field::new(field.name(), TEXT, true)).collect());
    let first = args[0].clone();
    let matches = cast((bound.call)("list_zip", args)?, &types::list(named), false)?;
    (bound.call)("constant_or_null", vec![matches, first])
}

/// A struct with the same call for each group.
fn named_groups(bound: &Call, names: Vec<Value>) -> Result<Expr> {
    let fields = names.into_iter().zip(1..).map(|(name, group)| {
        let Value::Text(name) = name else { return Err(Error::invalid("the name of a group cannot be NULL")) };
        let mut args = bound.args.clone();
        args[2] = integer(group);
        Ok((name, (bound.call)(bound.function.name(), args)?))
    });
    struct_pack(fields.collect::<Result<_>>()?)
}

/// The compiled pattern of each row.
struct Patterns<'a> {
    texts: Texts<'a>,
    compiled: &'a Compiled,
    last: Option<Arc<Pattern>>,
    /// Whether every match is replaced.
    is_global: bool,
}

/// The patterns that a call has met, since one that comes from a column mostly comes again.
struct Compiled {
    options: Options,
    constant: Option<Arc<Pattern>>,
    known: Mutex<HashMap<String, Arc<Pattern>>>,
}

impl Patterns<'_> {
    #[inline]
    fn at(&mut self, row: usize) -> Result<&Pattern> {
        if let Some(constant) = &self.compiled.constant {
            return Ok(constant);
        }
        let text = self.texts.at(row);
        let pattern = self.last.take().filter(|last| last.text == text).map_or_else(|| self.compiled.get(text), Ok)?;
        Ok(self.last.insert(pattern))
    }
}

impl Compiled {
    fn get(&self, text: &str) -> Result<Arc<Pattern>> {
        if let Some(known) = lock(&self.known).get(text) {
            return Ok(known.clone());
        }
        let (pattern, mut known) = (Arc::new(Pattern::new(text, self.options)?), lock(&self.known));
        if known.len() < MOST_KNOWN_PATTERNS {
            known.insert(text.into(), pattern.clone());
        }
        Ok(pattern)
    }
}

fn prepare(
    args: &[Expr],
    options_at: usize,
    is_anchored: bool,
    kernel: fn(&Args, Patterns) -> Result<ArrayRef>,
) -> Result<Kernel> {
    let (mut options, mut is_global) = (Options { is_anchored, ..Options::default() }, false);
    for letter in args.get(options_at).and_then(Expr::as_text).unwrap_or_default().chars() {
        match letter {
            'c' | 'i' => options.ignores_case = letter == 'i',
            'm' | 'n' | 'p' | 's' => options.dot_matches_all = letter == 's',
            'l' => options.is_literal = true,
            'g' => is_global = true,
            ' ' => {}
            _ => return Err(Error::invalid(format!("a regular expression has no option {letter:?}"))),
        }
    }
    let constant = args[1].as_text().map(|pattern| Pattern::new(pattern, options).map(Arc::new)).transpose()?;
    let compiled = Compiled { options, constant, known: Mutex::default() };
    Ok(Box::new(move |args| {
        kernel(args, Patterns { texts: args.texts(1), compiled: &compiled, last: None, is_global })
    }))
}

fn test(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    args.try_test(&mut |row| Ok(patterns.at(row)?.is_match(texts.at(row))))
}

/// Where to search after a match, if the text goes on.
fn resume(text: &str, found: &Range<usize>) -> Option<usize> {
    if found.is_empty() { Some(found.end + text[found.end..].chars().next()?.len_utf8()) } else { Some(found.end) }
}

fn extract(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let (texts, group) = (args.texts(0), usize::try_from(args.values::<i64>(2).at(0)).unwrap_or(usize::MAX));
    let (mut slices, mut groups) = (Substrings::new(texts.column, args.rows), Groups::default());
    let nulls = args.try_for_each(|row, valid| {
        let source = slices.whole(texts.index(row));
        let found = if valid { patterns.at(row)?.search(source.text(), 0, &mut groups, group > 0) } else { None };
        slices.push(&source, found.and_then(|_| groups.get(group)).unwrap_or(0..0));
        Ok(valid)
    })?;
    Ok(slices.finish(nulls))
}

fn extract_all(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let (texts, numbers, mut valid) = (args.texts(0), args.integers_or(2, 0), NullBufferBuilder::new(0));
    let (mut slices, mut groups) = (Substrings::new(texts.column, args.rows), Groups::default());
    let ends = args.list_ends(&mut |row| {
        let (source, pattern) = (slices.whole(texts.index(row)), patterns.at(row)?);
        let group = usize::try_from(numbers.at(row)).ok().filter(|&group| group < pattern.group_count());
        let group = group.ok_or_else(|| no_group(args, row, numbers.at(row)))?;
        let mut start = Some(0);
        while let Some(found) = start.and_then(|start| pattern.search(source.text(), start, &mut groups, group > 0)) {
            let part = groups.get(group);
            valid.append(part.is_some());
            slices.push(&source, part.unwrap_or(0..0));
            check_items(slices.count())?;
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
    let is_global = patterns.is_global;
    args.try_write(&mut |row, out| {
        let (text, replacement, pattern) = (texts.at(row), replacements.at(row), patterns.at(row)?);
        let escape = |rest: &str| rest.bytes().position(|byte| byte == b'\\');
        let (has_groups, mut start, mut copied) = (escape(replacement).is_some(), Some(0), None);
        while let Some(found) = start.and_then(|start| pattern.search(text, start, &mut groups, has_groups)) {
            start = resume(text, &found).filter(|_| is_global);
            // An empty match that touches the one before it does not count.
            if found.is_empty() && copied == Some(found.start) {
                continue;
            }
            out.push_str(&text[copied.replace(found.end).unwrap_or(0)..found.start]);
            let mut rest = replacement;
            while let Some((before, after)) = escape(rest).map(|at| (&rest[..at], &rest[at + 1..])) {
                out.push_str(before);
                match after.bytes().next() {
                    Some(b'\\') => out.push('\\'),
                    Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < pattern.group_count() => {
                        out.push_str(&text[groups.get((digit - b'0').into()).unwrap_or(0..0)]);
                    }
                    Some(digit @ b'0'..=b'9') => return Err(no_group(args, row, (digit - b'0').into())),
                    _ => return Err(Error::data(format!("in {}, \\ needs a digit or \\ after it", args.show(2, row)))),
                }
                rest = &after[1..];
            }
            out.push_str(rest);
            crate::expr::limit::check(out.len())?;
        }
        out.push_str(&text[copied.unwrap_or(0)..]);
        Ok(true)
    })
}

fn split(args: &Args, mut patterns: Patterns) -> Result<ArrayRef> {
    let texts = args.texts(0);
    let (mut slices, mut groups) = (Substrings::new(texts.column, args.rows), Groups::default());
    let ends = args.only(0..1).list_ends(&mut |row| {
        let (source, mut start) = (slices.whole(texts.index(row)), 0);
        let regex = if args.is_null(1, row) { None } else { Some(patterns.at(row)?) };
        while let Some(found) = regex
            .filter(|_| start < source.text().len())
            .and_then(|regex| regex.search(&source.text()[start..], 0, &mut groups, false))
        {
            // An empty match at the start gives one character, unless that is the last.
            let (end, next) = match resume(&source.text()[start..], &found) {
                Some(after) if found.end == 0 && start + after < source.text().len() => (after, after),
                _ if found.end == 0 => break,
                _ => (found.start, found.end),
            };
            slices.push(&source, start..start + end);
            start += next;
        }
        slices.push(&source, start..source.text().len());
        Ok(slices.count())
    })?;
    ends.of(slices.finish(None))
}
