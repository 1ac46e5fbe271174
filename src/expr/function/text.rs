//! Functions of text. Positions and lengths count characters, from 1.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function, integer};
use super::chars::{after_chars, chars_between, count_chars};
use super::list;
use crate::data::Value;
use crate::data::types::{BLOB, TEXT};
use crate::data::views::Substrings;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::gather::take;
use crate::expr::limit;
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("||(a ANY, b ANY) -> VARCHAR").about("Joins two texts, BLOBs or lists. NULL gives NULL.", "'a' || 1", "a1")
        .binds(bind_join).runs(|args| match *args.to {
            TEXT => {
                let (a, b) = (args.texts(0), args.texts(1));
                args.write(&mut |row, out| out.extend([a.at(row), b.at(row)]))
            }
            BLOB => args.blobs(&|row| Ok([args.bytes(0)(row), args.bytes(1)(row)].concat())),
            _ => list::concat(args, args),
        }),
    function("concat(value ANY, others... ANY) -> VARCHAR")
        .about("Joins values as text, or lists, and skips NULLs.", "concat('a', NULL, 1)", "a1")
        .binds(|call| if has_list(&call) { call.delegate("list_concat") } else { call.coerce_all(&TEXT)?.finish() })
        .sees_nulls().runs(|args| join(args, 0)),
    function("concat_ws(separator VARCHAR, value ANY, others... ANY) -> VARCHAR")
        .about("Joins values, or the items of lists, with a separator, and skips NULLs.", "concat_ws('-', 'a', NULL, 1)", "a-1")
        .binds(bind_separated).sees_nulls().runs(|args| join(args, 1)),
    function("length(x VARCHAR|LIST) -> BIGINT").aliases(&["len", "char_length", "character_length"])
        .about("The characters of a text, or the items of a list.", "length('café')", "4")
        .shares_lists().runs(|args| if *args.data_type(0) == TEXT {
            let texts = args.texts(0);
            args.map(|row| count_chars(texts.at(row)))
        } else {
            let lists = args.lists(0);
            args.map(|row| lists.at(row).len() as i64)
        }),
    function("strlen(x VARCHAR|BLOB) -> BIGINT").aliases(&["octet_length"])
        .about("The length in bytes.", "strlen('café')", "5").runs(|args| {
            let bytes = args.bytes(0);
            args.map(|row| bytes(row).len() as i64)
        }),
    function("bit_length(text VARCHAR) -> BIGINT").about("The length in bits.", "bit_length('ab')", "16")
        .binds(|Call { args, call, .. }| call("*", vec![call("strlen", args)?, integer(8)])),
    function("lower(text VARCHAR) -> VARCHAR").aliases(&["lcase"]).about("In lower case.", "lower('ÉCOLE')", "école")
        .runs(|args| rewrite(args, to_lower)),
    function("upper(text VARCHAR) -> VARCHAR").aliases(&["ucase"]).about("In upper case.", "upper('école')", "ÉCOLE")
        .runs(|args| rewrite(args, to_upper)),
    function("substring(text VARCHAR, start BIGINT, length? BIGINT) -> VARCHAR").aliases(&["substr"])
        .about("A part of the text. A negative `start` counts from the end.", "substring('hello', 2, 3)", "ell")
        .runs(|args| {
            let (starts, lengths) = (args.values::<i64>(1), args.integers_or(2, i64::MAX));
            args.cut(|row, text| {
                let start = if starts.at(row) < 0 { count_chars(text) + starts.at(row) } else { starts.at(row) - 1 };
                let end = if args.count() > 2 { start.saturating_add(lengths.at(row)) } else { i64::MAX };
                chars_between(text, start.min(end), start.max(end))
            })
        }),
    function("left(text VARCHAR, count BIGINT) -> VARCHAR")
        .about("The first `count` characters, or all but the last `-count`.", "left('hello', 2)", "he").runs(|args| {
            let counts = args.values::<i64>(1);
            args.cut(|row, text| 0..match counts.at(row) {
                count @ 0.. => after_chars(text, count),
                count => after_chars(text, count_chars(text) + count),
            })
        }),
    function("right(text VARCHAR, count BIGINT) -> VARCHAR")
        .about("The last `count` characters, or all but the first `-count`.", "right('hello', 2)", "lo").runs(|args| {
            let counts = args.values::<i64>(1);
            args.cut(|row, text| match counts.at(row) {
                count @ 0.. => after_chars(text, count_chars(text) - count)..text.len(),
                count => after_chars(text, count.saturating_neg())..text.len(),
            })
        }),
    function("trim(text VARCHAR, characters? VARCHAR) -> VARCHAR").aliases(&["btrim"])
        .about("Removes spaces, or any of `characters`, from both ends.", "trim('--a-', '-')", "a")
        .runs(|args| trim(args, [true, true])),
    function("ltrim(text VARCHAR, characters? VARCHAR) -> VARCHAR").about("Trims the start.", "ltrim('007', '0')", "7")
        .runs(|args| trim(args, [true, false])),
    function("rtrim(text VARCHAR, characters? VARCHAR) -> VARCHAR").about("Trims the end.", "rtrim('1.50', '0')", "1.5")
        .runs(|args| trim(args, [false, true])),
    function("lpad(text VARCHAR, width BIGINT, fill? VARCHAR) -> VARCHAR")
        .about("Fills on the left, or cuts, to `width` characters.", "lpad('7', 3, '0')", "007")
        .tries(|args| pad(args, true)),
    function("rpad(text VARCHAR, width BIGINT, fill? VARCHAR) -> VARCHAR")
        .about("Fills on the right, or cuts, to `width` characters.", "rpad('a', 4, 'xy')", "axyx")
        .tries(|args| pad(args, false)),
    function("repeat(x VARCHAR|BLOB|LIST, count BIGINT) -> x").about("The text, or a list's items, `count` times.", "repeat('ab', 2)", "abab")
        .tries(|args| {
            if *args.to != TEXT {
                return repeat_items(args);
            }
            let (texts, counts) = (args.texts(0), args.values::<i64>(1));
            args.try_write(&mut |row, out| {
                let count = counts.at(row).max(0) as usize;
                limit::check(texts.at(row).len().saturating_mul(count))?;
                *out = texts.at(row).repeat(count);
                Ok(true)
            })
        }),
    function("reverse(text VARCHAR) -> VARCHAR").about("The characters in reverse.", "reverse('abc')", "cba")
        .runs(|args| rewrite(args, |text, out| out.extend(text.chars().rev()))),
    function("replace(text VARCHAR, old VARCHAR, new VARCHAR) -> VARCHAR")
        .about("Replaces every `old` with `new`.", "replace('a-b-c', '-', '+')", "a+b+c").runs(|args| {
            let (texts, olds, news) = (args.texts(0), args.texts(1), args.texts(2));
            args.try_write(&mut |row, out| {
                let (text, old, mut start) = (texts.at(row), olds.at(row), 0);
                while let Some(at) = find(&text[start..], old).filter(|_| !old.is_empty()) {
                    out.extend([&text[start..start + at], news.at(row)]);
                    limit::check(out.len())?;
                    start += at + old.len();
                }
                out.push_str(&text[start..]);
                Ok(true)
            })
        }),
    function("overlay(text VARCHAR, new VARCHAR, start BIGINT, length? BIGINT) -> VARCHAR")
        .about("Puts `new` in place of `length` characters, by default as many as it has.", "overlay('hello' PLACING 'ipp' FROM 2)", "hippo")
        .runs(|args| {
            let (texts, news, starts, lengths) = (args.texts(0), args.texts(1), args.values::<i64>(2), args.integers_or(3, -1));
            args.write(&mut |row, out| {
                let (text, new, start) = (texts.at(row), news.at(row), starts.at(row).saturating_sub(1));
                let end = start.saturating_add(if lengths.at(row) < 0 { count_chars(new) } else { lengths.at(row) });
                out.extend([&text[..after_chars(text, start)], new, &text[after_chars(text, end)..]]);
            })
        }),
    function("translate(text VARCHAR, old VARCHAR, new VARCHAR) -> VARCHAR")
        .about("Swaps each character of `old` for its match in `new`, or drops it.", "translate('abc', 'ab', 'x')", "xc")
        .costly().runs(|args| args.write(&mut |row, out| {
            let [text, old, new] = [0, 1, 2].map(|at| args.texts(at).at(row));
            out.extend(text.chars().filter_map(|next| old.chars().position(|c| c == next).map_or(Some(next), |at| new.chars().nth(at))));
        })),
    function("strpos(text VARCHAR, part VARCHAR) -> BIGINT").aliases(&["instr", "position"])
        .about("Where `part` first occurs, or 0.", "strpos('hello', 'l')", "3").runs(|args| {
            let (texts, parts) = (args.texts(0), args.texts(1));
            args.map(|row| find(texts.at(row), parts.at(row)).map_or(0, |at| count_chars(&texts.at(row)[..at]) + 1))
        }),
    function("string_split(text VARCHAR, separator VARCHAR) -> VARCHAR[]").aliases(&["split", "str_split", "string_to_array"])
        .about("The parts between separators, or the characters if it is empty.", "string_split('a b', ' ')", "[a, b]")
        .sees_nulls().runs(split),
    function("split_part(text VARCHAR, separator VARCHAR, index BIGINT) -> VARCHAR")
        .about("One of those parts, or `''`. A negative index counts from the end.", "split_part('a,b,c', ',', 2)", "b")
        .runs(|args| {
            let (separators, indexes) = (args.texts(1), args.values::<i64>(2));
            args.cut(|row, text| {
                let parts = || parts(text, separators.at(row));
                let index = if indexes.at(row) < 0 { parts().count() as i64 + indexes.at(row) } else { indexes.at(row) - 1 };
                usize::try_from(index).ok().and_then(|index| parts().nth(index)).unwrap_or(0..0)
            })
        }),
    function("ascii(text VARCHAR) -> INTEGER").about("The first character's code point, or 0.", "ascii('A')", "65")
        .runs(|args| code_point(args, 0)),
    function("unicode(text VARCHAR) -> INTEGER").aliases(&["ord"])
        .about("The first character's code point, or -1.", "unicode('é')", "233").runs(|args| code_point(args, -1)),
    function("chr(code INTEGER) -> VARCHAR").about("The character with this code point.", "chr(65)", "A").tries(|args| {
        let codes = args.values::<i32>(0);
        args.try_write(&mut |row, out| {
            out.push(char::from_u32(codes.at(row) as u32).ok_or_else(|| args.out_of_range("chr", row))?);
            Ok(true)
        })
    }),
    function("levenshtein(a VARCHAR, b VARCHAR) -> BIGINT").aliases(&["editdist3"])
        .about("The fewest edits of one character that make `a` into `b`.", "levenshtein('kitten', 'sitting')", "3")
        .costly().runs(|args| args.map(|row| strsim::levenshtein(args.texts(0).at(row), args.texts(1).at(row)) as i64)),
    function("damerau_levenshtein(a VARCHAR, b VARCHAR) -> BIGINT")
        .about("The same, with a swap of neighbours as one edit.", "damerau_levenshtein('ab', 'ba')", "1")
        .costly().runs(|args| args.map(|row| strsim::damerau_levenshtein(args.texts(0).at(row), args.texts(1).at(row)) as i64)),
    function("hamming(a VARCHAR, b VARCHAR) -> BIGINT").aliases(&["mismatches"])
        .about("The places at which texts of one length differ.", "hamming('abc', 'abd')", "1")
        .tries(|args| args.try_map(|row| match strsim::hamming(args.texts(0).at(row), args.texts(1).at(row)) {
            Ok(places) => Ok(Some(places as i64)),
            Err(_) => Err(Error::data(format!("hamming needs equal lengths: {} and {}", args.show(0, row), args.show(1, row)))),
        })),
    function("jaccard(a VARCHAR, b VARCHAR) -> DOUBLE")
        .about("The share of their distinct bytes that both texts have.", "jaccard('abc', 'abd')", "0.5").runs(|args| args.map(|row| {
            let [a, b] = [0, 1].map(|at| std::collections::BTreeSet::from_iter(args.texts(at).at(row).bytes()));
            a.intersection(&b).count() as f64 / a.union(&b).count() as f64
        })),
    function("jaro_similarity(a VARCHAR, b VARCHAR) -> DOUBLE")
        .about("The Jaro similarity, from 0 to 1.", "jaro_similarity('ab', 'ab')", "1.0")
        .costly().runs(|args| args.map(|row| strsim::jaro(args.texts(0).at(row), args.texts(1).at(row)))),
    function("jaro_winkler_similarity(a VARCHAR, b VARCHAR) -> DOUBLE")
        .about("The same, with more weight on a shared prefix.", "round(jaro_winkler_similarity('duck', 'duckdb'), 2)", "0.93")
        .costly().runs(|args| args.map(|row| strsim::jaro_winkler(args.texts(0).at(row), args.texts(1).at(row)))),
];

fn find(text: &str, part: &str) -> Option<usize> {
    match *part.as_bytes() {
        [byte] => memchr::memchr(byte, text.as_bytes()),
        _ => memchr::memmem::find(text.as_bytes(), part.as_bytes()),
    }
}

/// The parts between separators, or each character if the separator is empty.
fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let (start, rest) = next.map(|start| (start, &text[start..]))?;
        let length = if separator.is_empty() { Some(rest.chars().next()?.len_utf8()) } else { find(rest, separator) };
        next = length.map(|length| start + length + separator.len());
        Some(start..start + length.unwrap_or(rest.len()))
    })
}

fn split(args: &Args) -> Result<ArrayRef> {
    let (texts, separators) = (args.texts(0), args.texts(1));
    // Room for words of usual length, so that the views are seldom moved.
    let mut slices = Substrings::new(texts.column, args.rows + texts.column.total_buffer_bytes_used() / 6);
    let ends = args.only(0..1).list_ends(&mut |row| {
        let source = slices.whole(texts.index(row));
        match separators.at(row) {
            _ if args.is_null(1, row) => slices.push(&source, 0..source.text().len()),
            single if single.len() == 1 => slices.split(&source, single.as_bytes()[0]),
            separator => parts(source.text(), separator).for_each(|part| slices.push(&source, part)),
        }
        Ok(slices.count())
    })?;
    ends.of(slices.finish(None))
}

/// Of a BLOB or a list.
fn repeat_items(args: &Args) -> Result<ArrayRef> {
    let counts = args.values::<i64>(1);
    let times = |row: usize, bytes: usize| {
        let count = if bytes == 0 { 0 } else { counts.at(row).max(0) as usize };
        limit::check(bytes.saturating_mul(count)).map(|()| count)
    };
    if *args.to == BLOB {
        let bytes = args.bytes(0);
        return args.blobs(&|row| Ok(bytes(row).repeat(times(row, bytes(row).len())?)));
    }
    let (lists, mut positions) = (args.lists(0), Vec::new());
    let ends = args.list_ends(&mut |row| {
        let copies = std::iter::repeat_n(lists.at(row), times(row, size_of::<u64>() * lists.at(row).len())?);
        positions.extend(copies.flatten().map(|at| at as u32));
        Ok(positions.len())
    })?;
    ends.of(take(lists.items(), &positions.into())?)
}

fn has_list(call: &Call) -> bool {
    call.args.iter().any(|arg| matches!(arg.data_type(), DataType::List(_)))
}

fn bind_join(call: Call) -> Result<Expr> {
    if has_list(&call) {
        return list::bind_alike(call);
    }
    let to = if call.args.iter().all(|arg| arg.data_type() == BLOB) { BLOB } else { TEXT };
    call.coerce_all(&to)?.returns(to)
}

fn bind_separated(mut bound: Call) -> Result<Expr> {
    let call = bound.call;
    for at in 1..bound.args.len() {
        if let DataType::List(_) = bound.type_of(at) {
            let (list, separator) = (bound.args[at].clone(), bound.args[0].clone());
            let has_items = call("list_count", vec![list.clone()])?;
            let joined = call("array_to_string", vec![list, separator])?;
            bound.args[at] = call("if", vec![has_items, joined, Expr::literal(Value::Null, TEXT)])?;
        }
    }
    bound.coerce_all(&TEXT)?.finish()
}

/// Joins the arguments from `first` on. Any argument before them is the separator.
fn join(args: &Args, first: usize) -> Result<ArrayRef> {
    use arrow::array::Array;
    let (head, texts) = (args.only(0..first), (first..args.count()).map(|at| args.texts(at)).collect::<Vec<_>>());
    let separators = head.texts_or(0, "");
    head.write(&mut |row, out| {
        for (at, texts) in texts.iter().filter(|texts| texts.column.is_valid(texts.index(row))).enumerate() {
            out.extend([if at > 0 { separators(row) } else { "" }, texts.at(row)]);
        }
    })
}

pub fn rewrite(args: &Args, write: fn(&str, &mut String)) -> Result<ArrayRef> {
    let texts = args.texts(0);
    args.write(&mut |row, out| write(texts.at(row), out))
}

/// Writes to an empty `out`. Case changes one character into one, whatever is around it.
pub fn to_lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else {
        out.extend(text.chars().filter_map(|next| next.to_lowercase().next()));
    }
}

fn to_upper(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        out.extend(text.chars().filter_map(|next| match next.to_uppercase() {
            _ if next == 'ß' => Some('ẞ'),
            mut upper if upper.len() == 1 => upper.next(),
            _ => Some(next),
        }));
    }
}

fn trim(args: &Args, [at_start, at_end]: [bool; 2]) -> Result<ArrayRef> {
    let sets = (args.count() > 1).then(|| args.texts(1));
    args.cut(|row, text| {
        let is_space =
            |next: char| next.is_whitespace() && !next.is_control() && !matches!(next, '\u{2028}' | '\u{2029}');
        let goes = |next: char| sets.map_or_else(|| is_space(next), |sets| sets.at(row).contains(next));
        let kept = if at_end { text.trim_end_matches(goes) } else { text };
        kept.len() - if at_start { kept.trim_start_matches(goes) } else { kept }.len()..kept.len()
    })
}

fn pad(args: &Args, on_left: bool) -> Result<ArrayRef> {
    let (texts, widths, fills) = (args.texts(0), args.values::<i64>(1), args.texts_or(2, " "));
    args.try_write(&mut |row, out| {
        let text = &texts.at(row)[..after_chars(texts.at(row), widths.at(row))];
        let missing = (widths.at(row).max(0) - count_chars(text)) as usize;
        limit::check(missing)?;
        if missing > 0 && fills(row).is_empty() {
            return Err(Error::data(format!("cannot pad {} with an empty text", args.show(0, row))));
        }
        out.push_str(if on_left { "" } else { text });
        out.extend(fills(row).chars().cycle().take(missing));
        out.push_str(if on_left { text } else { "" });
        Ok(true)
    })
}

fn code_point(args: &Args, of_empty: i32) -> Result<ArrayRef> {
    let texts = args.texts(0);
    args.map(|row| texts.at(row).chars().next().map_or(of_empty, |first| first as i32))
}
