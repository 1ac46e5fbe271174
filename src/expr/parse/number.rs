//! Booleans and numbers. A number may have spaces around it and `_` between its digits.

use super::cursor::Cursor;
use crate::expr::word::pow10;

pub fn boolean(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    is_any(["true", "t", "yes", "y", "1"])
        .then_some(true)
        .or_else(|| is_any(["false", "f", "no", "n", "0"]).then_some(false))
}

/// An integer, which may be in hexadecimal or binary. A fraction is rounded.
pub fn integer(text: &[u8]) -> Option<i128> {
    let (radix, digits) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        _ => return scaled(text, 0),
    };
    digits.first().filter(|first| first.is_ascii_alphanumeric())?;
    i128::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// The unscaled value, rounded to `scale`, if it has at most `precision` digits.
#[inline]
pub fn decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    scaled(text, scale as u8).filter(|number| number.abs() < pow10(precision))
}

pub fn double(text: &[u8]) -> Option<f64> {
    float(text)
}

#[inline]
pub fn float<F: fast_float2::FastFloat>(text: &[u8]) -> Option<F> {
    fast_float2::parse(text).ok().or_else(|| fast_float2::parse(without_separators(text)?).ok())
}

/// The number with no padding and no underscores, if they are all between digits.
fn without_separators(text: &[u8]) -> Option<Vec<u8>> {
    let text = text.trim_ascii();
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let misplaced = (0..text.len()).any(|at| text[at] == b'_' && !(is_digit(at.wrapping_sub(1)) && is_digit(at + 1)));
    (!misplaced).then(|| text.iter().copied().filter(|&byte| byte != b'_').collect())
}

#[inline]
fn scaled(text: &[u8], scale: u8) -> Option<i128> {
    short(text, scale).or_else(|| long(&without_separators(text)?, scale))
}

/// The usual case: up to 18 digits, which need no rounding.
#[inline]
fn short(text: &[u8], scale: u8) -> Option<i128> {
    let mut cursor = Cursor(text);
    let is_negative = cursor.is_negative();
    if cursor.0.len() > 18 {
        return None;
    }
    let (mut number, mut places) = (cursor.number(1..=18)?, 0);
    if cursor.eat(b'.') {
        places = cursor.0.len() as u8;
        number = number * pow10(places) as i64 + cursor.number(0..=18)?;
    }
    let factor = pow10(scale.checked_sub(places).filter(|_| cursor.is_done())?);
    i128::from(if is_negative { -number } else { number }).checked_mul(factor)
}

fn long(text: &[u8], scale: u8) -> Option<i128> {
    let mut cursor = Cursor(text);
    let sign = if cursor.is_negative() { -1 } else { 1 };
    let whole = cursor.take_while(u8::is_ascii_digit);
    let fraction = if cursor.eat(b'.') { cursor.take_while(u8::is_ascii_digit) } else { &[] };
    let mut exponent = 0;
    if cursor.eat_word("e") {
        exponent = if cursor.is_negative() { -1 } else { 1 } * cursor.number(1..=4)?;
    }
    if !cursor.is_done() || whole.len() + fraction.len() == 0 {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + exponent + i64::from(scale)) else { return Some(0) };
    let mut digits = whole.iter().chain(fraction).map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let number =
        digits.by_ref().take(kept).try_fold(0i128, |number, digit| number.checked_mul(10)?.checked_add(digit))?;
    Some(sign * number.checked_add((digits.next() >= Some(5)).into())?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_short_path_agrees_with_the_long_one(text in "[-+]?[0-9]{0,12}[.e]?[0-9]{0,7}", scale in 0..30u8) {
            prop_assert_eq!(scaled(text.as_bytes(), scale), long(text.as_bytes(), scale));
        }
    }
}
