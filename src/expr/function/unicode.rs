//! Unicode's normal form, accents, and graphemes: what a reader takes for one character.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::builtin::{Builtin, function};
use super::text::rewrite;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("nfc_normalize(text VARCHAR) -> VARCHAR")
        .about("The text in Unicode's normal form C, which joins letters and their accents.", "length(nfc_normalize('e' || chr(769)))", "1")
        .runs(|args| rewrite(args, |text, out| if text.is_ascii() { out.push_str(text) } else { out.extend(text.nfc()) })),
    function("strip_accents(text VARCHAR) -> VARCHAR").about("The text without accents and other marks.", "strip_accents('Chloé')", "Chloe")
        .runs(|args| rewrite(args, |text, out| match text.is_ascii() {
            true => out.push_str(text),
            false => out.extend(text.nfd().filter(|&next| !is_combining_mark(next)).nfc()),
        })),
    function("length_grapheme(text VARCHAR) -> BIGINT")
        .about("The number of graphemes. A letter with its accents is one, and so is a flag.", "length_grapheme('e' || chr(769))", "1").runs(|args| {
            let texts = args.texts(0);
            args.map(|row| count(texts.at(row)))
        }),
    function("substring_grapheme(text VARCHAR, start BIGINT, length? BIGINT) -> VARCHAR")
        .about("`substring`, counted in graphemes.", "substring_grapheme('🇳🇴🇸🇪🇩🇰', 2, 1)", "🇸🇪").runs(|args| {
            let (starts, lengths) = (args.values::<i64>(1), args.integers_or(2, i64::MAX));
            args.cut(|row, text| {
                let start = if starts.at(row) < 0 { count(text) + starts.at(row) } else { starts.at(row) - 1 };
                let end = if args.count() > 2 { start.saturating_add(lengths.at(row)) } else { i64::MAX };
                between(text, start.min(end), start.max(end))
            })
        }),
    function("left_grapheme(text VARCHAR, count BIGINT) -> VARCHAR").about("`left`, counted in graphemes.", "left_grapheme('🇳🇴🇸🇪', 1)", "🇳🇴").runs(|args| {
        let counts = args.values::<i64>(1);
        args.cut(|row, text| between(text, 0, counts.at(row) + if counts.at(row) < 0 { count(text) } else { 0 }))
    }),
    function("right_grapheme(text VARCHAR, count BIGINT) -> VARCHAR").about("`right`, counted in graphemes.", "right_grapheme('🇳🇴🇸🇪', 1)", "🇸🇪").runs(|args| {
        let counts = args.values::<i64>(1);
        args.cut(|row, text| between(text, if counts.at(row) < 0 { 0 } else { count(text) }.saturating_sub(counts.at(row)), i64::MAX))
    }),
];

fn count(text: &str) -> i64 {
    text.graphemes(true).count() as i64
}

/// The bytes of the graphemes `start..end`, counted from 0, that the text has.
fn between(text: &str, start: i64, end: i64) -> Range<usize> {
    let after = |count: i64| text.grapheme_indices(true).nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at);
    after(start)..after(end)
}
