//! Hive's functions of text, URLs and JSON.

use std::fmt::Write;

use arrow::array::ArrayRef;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::data::json::parts;
use crate::data::types::TEXT;
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::function::builtin::{Builtin, Call, function, integer};
use crate::expr::function::chars::{after_chars, count_chars};
use crate::expr::function::json::{items, members, minify};
use crate::expr::function::text::rewrite;
use crate::expr::tree::Expr;

/// The most places that `format_number` gives. No DOUBLE has a digit past them.
const MOST_PLACES: i64 = 340;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("initcap(text VARCHAR) -> VARCHAR").about("Gives each word between spaces one capital.", "initcap('aB cd')", "Ab Cd")
        .runs(|args| rewrite(args, |text, out| {
            for next in text.to_lowercase().chars() {
                if out.is_empty() || out.ends_with(' ') {
                    out.extend(next.to_uppercase().enumerate().map(|(at, part)| if at == 0 { part } else { part.to_ascii_lowercase() }));
                } else {
                    out.push(next);
                }
            }
        })),
    function("locate(part VARCHAR, text VARCHAR, start? BIGINT) -> INTEGER")
        .about("Where `part` first occurs from `start` on, or 0.", "locate('b', 'abcb', 3)", "4").sees_nulls().runs(locate),
    function("substring_index(text VARCHAR, separator VARCHAR, count BIGINT) -> VARCHAR")
        .about("What comes before the `count`th separator, or after the `-count`th from the end.", "substring_index('a.b.c', '.', 2)", "a.b")
        .runs(substring_index),
    function("find_in_set(item VARCHAR, items VARCHAR) -> INTEGER")
        .about("Which of the parts between commas is the item, or 0.", "find_in_set('b', 'a,b')", "2").runs(|args| {
            let (wanted, items) = (args.texts(0), args.texts(1));
            args.map(|row| items.at(row).split(',').position(|item| item == wanted.at(row)).map_or(0, |at| at as i32 + 1))
        }),
    function("space(count BIGINT) -> VARCHAR").about("That many spaces.", "'a' || space(2) || 'b'", "a  b")
        .binds(|Call { mut args, call, .. }| call("repeat", vec![Expr::text(" "), args.remove(0)])),
    function("startswith(text VARCHAR, prefix VARCHAR) -> BOOLEAN").about("`starts_with(text, prefix)`.", "startswith('abc', 'a')", "true")
        .binds(|call| call.delegate("starts_with")),
    function("endswith(text VARCHAR, suffix VARCHAR) -> BOOLEAN").about("`ends_with(text, suffix)`.", "endswith('abc', 'a')", "false")
        .binds(|call| call.delegate("ends_with")),
    function("soundex(text VARCHAR) -> VARCHAR").about("The American Soundex code.", "soundex('Miller')", "M460")
        .runs(|args| rewrite(args, soundex)),
    function("format_string(format VARCHAR, values... ANY) -> VARCHAR").about("`printf(format, values)`.", "format_string('%03d', 7)", "007")
        .binds(|call| call.delegate("printf")),
    function("format_number(x NUMBER, places INTEGER) -> VARCHAR")
        .about("The number with commas and a constant number of places. Halves go to the even digit.", "format_number(12345.678, 1)", "12,345.7")
        .binds(bind_format_number).runs(format_number),
    function("regexp_like(text VARCHAR, pattern VARCHAR) -> BOOLEAN").about("`regexp_matches(text, pattern)`.", "regexp_like('abc', 'b')", "true")
        .binds(|call| call.delegate("regexp_matches")),
    function("regexp_count(text VARCHAR, pattern VARCHAR) -> BIGINT").about("The number of matches.", "regexp_count('a1b2', '[0-9]')", "2")
        .binds(|Call { args, call, .. }| call("length", vec![call("regexp_extract_all", args)?])),
    function("regexp_substr(text VARCHAR, pattern VARCHAR) -> VARCHAR").about("The first match, or NULL.", "regexp_substr('a12', '[0-9]+')", "12")
        .binds(|Call { args, call, .. }| call("nullif", vec![call("regexp_extract", args)?, Expr::text("")])),
    function("crc32(x VARCHAR|BLOB) -> BIGINT").about("The CRC-32 checksum.", "crc32('a')", "3904355907").runs(|args| {
        let bytes = args.bytes(0);
        args.map(|row| i64::from(crc32fast::hash(bytes(row))))
    }),
    function("sha(x VARCHAR|BLOB) -> VARCHAR").about("`sha1(x)`.", "left(sha('a'), 16)", "86f7e437faa5a7fc").binds(|call| call.delegate("sha1")),
    function("sha2(x VARCHAR|BLOB, bits BIGINT) -> VARCHAR")
        .about("The SHA-2 digest of 224, 256 (or 0), 384 or 512 bits.", "left(sha2('a', 256), 16)", "ca978112ca1bbdca").costly().runs(sha2),
    function("unbase64(text VARCHAR) -> BLOB").about("The bytes that Base64 spells. It may have line breaks, and lack its padding.", "unbase64('QQ')", "A")
        .binds(|Call { mut args, call, .. }| {
            let digits = call("regexp_replace", vec![args.remove(0), Expr::text("[^A-Za-z0-9+/]"), Expr::text(""), Expr::text("g")])?;
            let missing = call("pmod", vec![call("-", vec![call("strlen", vec![digits.clone()])?])?, integer(4)])?;
            call("from_base64", vec![call("||", vec![digits, call("repeat", vec![Expr::text("="), missing])?])?])
        }),
    function("parse_url(url VARCHAR, part VARCHAR, key? VARCHAR) -> VARCHAR").aliases(&["try_parse_url"])
        .about("The `PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `PATH`, `QUERY`, `FILE` or `REF`, or a key's value in the `QUERY`.",
            "parse_url('http://a.b/c?x=1', 'QUERY', 'x')", "1")
        .runs(parse_url),
    function("get_json_object(json JSON, path VARCHAR) -> VARCHAR")
        .about("The value at a path of `.key`, `['key']`, `[0]` and `[*]` after `$`, as text. Bad JSON gives NULL.", r#"get_json_object('{"a": ["x"]}', '$.a[0]')"#, "x")
        .costly().runs(get_json_object),
];

/// A NULL start finds nothing.
fn locate(args: &Args) -> Result<ArrayRef> {
    let (parts, texts, starts) = (args.texts(0), args.texts(1), args.integers_or(2, 1));
    args.only(0..0).try_map(|row| {
        if args.count() > 2 && args.is_null(2, row) {
            return Ok(Some(0));
        } else if args.is_null(0, row) || args.is_null(1, row) {
            return Ok(None);
        }
        let (part, text, start) = (parts.at(row), texts.at(row), starts.at(row));
        if start < 1 || part.is_empty() {
            return Ok(Some(i32::from(start >= 1)));
        }
        let rest = &text[after_chars(text, start - 1)..];
        Ok(Some(rest.find(part).map_or(0, |at| (start + count_chars(&rest[..at])) as i32)))
    })
}

/// Separators may overlap.
fn substring_index(args: &Args) -> Result<ArrayRef> {
    let (separators, counts) = (args.texts(1), args.values::<i64>(2));
    args.cut(|row, text| {
        let (separator, count) = (separators.at(row).as_bytes(), counts.at(row));
        if count == 0 || separator.is_empty() {
            return 0..0;
        }
        let windows = text.as_bytes().windows(separator.len()).enumerate();
        let mut starts = windows.filter_map(|(at, window)| (window == separator).then_some(at));
        let skipped = count.unsigned_abs() as usize - 1;
        if count > 0 {
            0..starts.nth(skipped).unwrap_or(text.len())
        } else {
            starts.nth_back(skipped).map_or(0, |at| at + separator.len())..text.len()
        }
    })
}

/// Text that does not begin with an ASCII letter stays as it is.
fn soundex(text: &str, out: &mut String) {
    /// Each letter's digit. A 0 parts two equal digits, and a 7 does not.
    const DIGITS: &[u8; 26] = b"01230127022455012623017202";
    let digit = |byte: u8| byte.is_ascii_alphabetic().then(|| DIGITS[usize::from(byte.to_ascii_uppercase() - b'A')]);
    let Some(mut last) = text.bytes().next().and_then(digit) else { return out.push_str(text) };
    out.push(text.as_bytes()[0].to_ascii_uppercase().into());
    for next in text.bytes().skip(1).map(|byte| digit(byte).unwrap_or(b'0')).filter(|&next| next != b'7') {
        if std::mem::replace(&mut last, next) != next && next != b'0' && out.len() < 4 {
            out.push(next.into());
        }
    }
    out.extend(std::iter::repeat_n('0', 4 - out.len()));
}

/// Leaves a DOUBLE, or the text of an exact number that is already rounded.
fn bind_format_number(mut call: Call) -> Result<Expr> {
    call.constant(1)?;
    if call.type_of(0).is_floating() {
        call.coerce(0, &arrow::datatypes::DataType::Float64)?;
    } else {
        call.args[0] = (call.call)("round_even", call.args.clone())?;
        call.coerce(0, &TEXT)?;
    }
    call.finish()
}

fn format_number(args: &Args) -> Result<ArrayRef> {
    let floats = args.data_type(0).is_floating().then(|| args.values::<f64>(0));
    let places = usize::try_from(args.words::<i64>(1).at(0).min(MOST_PLACES));
    args.try_write(&mut |row, out| {
        let Ok(places) = places else { return Ok(false) };
        match floats.as_ref().map(|floats| floats.at(row)) {
            Some(x) if x.is_infinite() => out.push_str(if x < 0.0 { "-∞" } else { "∞" }),
            Some(x) => _ = write!(out, "{x:.places$}"),
            None => {
                let (whole, fraction) = args.texts(0).at(row).split_once('.').unwrap_or((args.texts(0).at(row), ""));
                _ = write!(out, "{whole}{}{fraction:0<places$}", if places > 0 { "." } else { "" });
            }
        }
        let sign = usize::from(out.starts_with('-'));
        let whole = out[sign..].bytes().take_while(u8::is_ascii_digit).count();
        (1..whole.div_ceil(3)).for_each(|group| out.insert(sign + whole - 3 * group, ','));
        Ok(true)
    })
}

fn sha2(args: &Args) -> Result<ArrayRef> {
    let (bytes, lengths) = (args.bytes(0), args.values::<i64>(1));
    args.try_write(&mut |row, out| {
        let mut write = |digest: &[u8]| digest.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
        match lengths.at(row) {
            224 => write(&Sha224::digest(bytes(row))),
            0 | 256 => write(&Sha256::digest(bytes(row))),
            384 => write(&Sha384::digest(bytes(row))),
            512 => write(&Sha512::digest(bytes(row))),
            _ => return Ok(false),
        }
        Ok(true)
    })
}

fn parse_url(args: &Args) -> Result<ArrayRef> {
    let (urls, parts, keys) = (args.texts(0), args.texts(1), (args.count() > 2).then(|| args.texts(2)));
    args.try_write(&mut |row, out| {
        let part = url_part(urls.at(row), parts.at(row));
        let found = keys.map_or(part, |keys| {
            let mut pairs = part.filter(|_| parts.at(row) == "QUERY")?.split('&');
            pairs.find_map(|pair| pair.strip_prefix(keys.at(row))?.strip_prefix('='))
        });
        Ok(found.map(|found| out.push_str(found)).is_some())
    })
}

/// The text before a mark, and that after it if there is one.
fn cut_at(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// As Java's `URI` reads it: nothing is decoded, and a URL with a character that needs an escape has no parts.
fn url_part<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    let is_escape =
        |after: &str| after.as_bytes().first_chunk::<2>().is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
    let needs_escape = |next: char| next.is_whitespace() || next.is_control() || "\"<>\\^`{|}".contains(next);
    let (rest, fragment) = cut_at(url, '#');
    if url.contains(needs_escape)
        || !url.split('%').skip(1).all(is_escape)
        || fragment.is_some_and(|fragment| fragment.contains('#'))
    {
        return None;
    }
    let (scheme, rest) = match rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
        Some((scheme, rest)) => {
            let is_valid = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && scheme.chars().all(|next| next.is_ascii_alphanumeric() || "+-.".contains(next));
            (is_valid && !rest.is_empty()).then_some((Some(scheme), rest))?
        }
        None => (None, rest),
    };
    let (authority, file) = match rest.strip_prefix("//") {
        Some("") if fragment.is_none() => return None,
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (path, query) = cut_at(file, '?');
    // One such as mailto:a@b has no path.
    let has_path = scheme.is_none() || rest.starts_with('/');
    match part {
        _ if has_path && path.contains(['[', ']']) => None,
        "PROTOCOL" => scheme,
        "REF" => fragment,
        _ if !has_path => None,
        "AUTHORITY" => Some(authority).filter(|authority| !authority.is_empty()),
        "USERINFO" => server(authority)?.0,
        "HOST" => Some(server(authority)?.1),
        "PATH" => Some(path),
        "QUERY" => query,
        "FILE" => Some(file),
        _ => None,
    }
}

/// The user and the host, if the authority is an address or a host's name, perhaps with a port.
fn server(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, rest) = authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
    let (host, port) = rest.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((rest, ""));
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_name = name.split('.').all(is_label)
        && name.rsplit_once('.').is_none_or(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()));
    let is_address = host.parse::<std::net::Ipv4Addr>().is_ok() || host.starts_with('[') && host.ends_with(']');
    ((is_name || is_address) && port.bytes().all(|byte| byte.is_ascii_digit())).then_some((user, host))
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
    EveryItem,
}

/// A longer path finds nothing, since following one takes the stack.
const MOST_STEPS: usize = 256;

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let (step, after) = if let Some(key) = rest.strip_prefix('.') {
            let (key, after) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            (Step::Key(Some(key).filter(|key| !matches!(*key, "" | "*"))?), after)
        } else if let Some(key) = rest.strip_prefix("['") {
            key.split_once("']").map(|(key, after)| (Step::Key(key), after))?
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (if index == "*" { Step::EveryItem } else { Step::Index(index.parse().ok()?) }, after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps).filter(|steps| steps.len() <= MOST_STEPS)
}

fn get_json_object(args: &Args) -> Result<ArrayRef> {
    let (documents, paths, mut known) = (args.texts(0), args.texts(1), ("", None));
    args.try_write(&mut |row, out| {
        if known.0 != paths.at(row) {
            known = (paths.at(row), steps(paths.at(row)));
        }
        let (Ok(json), Some(steps)) = (parts::document(documents.at(row)), &known.1) else { return Ok(false) };
        let is_found = follow(json, steps, false, out);
        if out.starts_with('"') && !steps.iter().any(|step| matches!(step, Step::EveryItem)) {
            *out = parts::text(out).into_owned();
        }
        Ok(is_found)
    })
}

/// Appends the JSON that the steps lead to. What a `[*]` finds is an array, unless it is one value that nothing `encloses`.
fn follow(json: &str, steps: &[Step], encloses: bool, out: &mut String) -> bool {
    let (next, rest) = match steps {
        [] => {
            minify(json, out);
            return true;
        }
        [Step::Key(key), rest @ ..] => (
            members(json).into_iter().find(|member| member.0 == *key && member.1 != "null").map(|member| member.1),
            rest,
        ),
        [Step::Index(index), rest @ ..] => (items(json).get(*index).copied(), rest),
        [Step::EveryItem, rest @ ..] => {
            let (flattens, rest) = if let [Step::EveryItem, rest @ ..] = rest { (true, rest) } else { (false, rest) };
            let inner = |item| if flattens && str::starts_with(item, '[') { items(item) } else { vec![item] };
            let found: Vec<_> = (items(json).into_iter().flat_map(inner))
                .filter_map(|item| {
                    Some(String::new()).and_then(|mut part| follow(item, rest, true, &mut part).then_some(part))
                })
                .collect();
            let [open, close] = if found.len() == 1 && !encloses && !flattens { ["", ""] } else { ["[", "]"] };
            out.extend([open, &found.join(","), close]);
            return !found.is_empty();
        }
    };
    let before_wildcard = matches!(steps, [Step::Index(_), Step::EveryItem, ..]);
    next.is_some_and(|next| follow(next, rest, encloses || before_wildcard, out))
}
