//! Packs fixed-width keys into one number, using the ranges that the built side's values span.

use crate::data::cpu::vectorized;
use crate::data::key::{KeyColumn, KeyValues};

/// The code of a key that lies outside the ranges, and so has no match.
pub const OUTSIDE: u64 = u64::MAX;

/// Keys are equal just when their codes are, and all codes are below `span`.
pub struct Packing {
    digits: Vec<Digit>,
    pub span: u64,
}

/// One key column's part in a code.
struct Digit {
    least: i64,
    /// The greatest value less the least.
    range: u64,
    weight: u64,
    /// If so, NULL is the number after `range`.
    null_matches: bool,
}

/// Runs `$body` with `$cells` as an iterator of `i64`, or gives `$other` for a wider key.
macro_rules! with_integers {
    ($key:expr, $cells:ident => $body:expr, $other:expr) => {
        match &$key.cells {
            KeyValues::Narrow(cells) => {
                let $cells = cells.iter().map(|&cell| i64::from(cell));
                $body
            }
            KeyValues::Wide(cells) => {
                let $cells = cells.iter().copied();
                $body
            }
            _ => $other,
        }
    };
}

/// The least and greatest cell of an integer key. The least is greater if all rows are NULL.
pub fn bounds(key: &KeyColumn) -> Option<(i64, i64)> {
    let widen = |(least, most): (i64, i64), cell: i64| (least.min(cell), most.max(cell));
    let none = (i64::MAX, i64::MIN);
    with_integers!(key, cells => Some(match &key.nulls {
        None => cells.fold(none, widen),
        Some(nulls) => cells.zip(nulls).filter(|(_, valid)| *valid).map(|(cell, _)| cell).fold(none, widen),
    }), None)
}

impl Packing {
    /// `None` if the keys take more than 64 bits.
    pub fn new(keys: &[KeyColumn], nulls_match: &[bool]) -> Option<Self> {
        let (mut digits, mut span) = (Vec::new(), 1u64);
        for (key, &null_matches) in keys.iter().zip(nulls_match) {
            let (least, most) = bounds(key)?;
            let range = most.max(least).abs_diff(least);
            digits.push(Digit { least, range, weight: span, null_matches });
            span = span.checked_mul(range.checked_add(1 + u64::from(null_matches))?)?;
        }
        Some(Self { digits, span })
    }

    /// Replaces `codes` with one for each of the `rows` rows.
    pub fn pack(&self, keys: &[KeyColumn], rows: usize, codes: &mut Vec<u64>) {
        if let ([key], [digit]) = (keys, &self.digits[..]) {
            codes.resize(rows, 0);
            let codes = &mut codes[..];
            vectorized(
                #[inline(always)]
                || with_integers!(key, cells => for (code, cell) in codes.iter_mut().zip(cells) { *code = digit.of(cell) }, ()),
            );
            if let Some(nulls) = &key.nulls {
                let null = if digit.null_matches { digit.range + 1 } else { OUTSIDE };
                (!nulls.inner()).set_indices().for_each(|row| codes[row] = null);
            }
            return;
        }
        codes.clear();
        codes.resize(rows, 0);
        for (key, digit) in keys.iter().zip(&self.digits) {
            // Saturation keeps a code outside, once any of its digits is.
            let add = |code: &mut u64, value: u64| *code = code.saturating_add(value.saturating_mul(digit.weight));
            let null = if digit.null_matches { digit.range + 1 } else { OUTSIDE };
            with_integers!(key, cells => match &key.nulls {
                None => codes.iter_mut().zip(cells).for_each(|(code, cell)| add(code, digit.of(cell))),
                Some(nulls) => codes.iter_mut().zip(cells).zip(nulls).for_each(|((code, cell), valid)| {
                    add(code, if valid { digit.of(cell) } else { null });
                }),
            }, ());
        }
    }
}

impl Digit {
    #[inline(always)]
    fn of(&self, cell: i64) -> u64 {
        let offset = cell.wrapping_sub(self.least) as u64;
        if offset <= self.range { offset } else { OUTSIDE }
    }
}
