//! Numbers in text: the common spellings eight digits at a time, and then every other.
//!
//! The quick parsers decline all that a guessed type may not hold unchanged, such as `007` and `+1`.

/// A cell's first bytes, and whatever follows them.
pub type Window = [u8; 32];

const EACH_BYTE: u64 = u64::MAX / 255;
/// `LOW_BYTES[n]` keeps the first `n` bytes of a little-endian word.
pub const LOW_BYTES: [u64; 16] = {
    let (mut masks, mut bytes) = ([u64::MAX; 16], 0);
    while bytes < 8 {
        masks[bytes] = (1 << (8 * bytes)) - 1;
        bytes += 1;
    }
    masks
};

/// Eight bytes, in which a digit has its own value.
#[inline(always)]
fn digits(window: &Window, at: usize) -> u64 {
    bytemuck::pod_read_unaligned::<u64>(&window[at..at + 8]).to_le() ^ (EACH_BYTE * b'0' as u64)
}

/// Zero if all are digits. Otherwise its lowest bit is in the first byte that is not one.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(EACH_BYTE * 0x76) | digits) & (EACH_BYTE * 0x80)
}

#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(1 + (10_000 << 32)) >> 32
}

/// An optional minus, and up to 19 digits with no leading zero.
#[inline(always)]
pub fn quick_integer(window: &Window, length: usize) -> Option<i64> {
    let sign = usize::from(window[0] == b'-');
    let (count, first) = (length.wrapping_sub(sign), digits(window, sign));
    let last = |word: usize| digits(window, sign + count - 8 * word);
    let (wrong, size) = match count {
        1..=8 => {
            let low = first << (64 - 8 * count);
            (non_digits(low), value_of(low))
        }
        9..=16 => {
            let (high, low) = (first << (128 - 8 * count), last(1));
            (non_digits(high) | non_digits(low), value_of(high) * 100_000_000 + value_of(low))
        }
        17..=19 => {
            let (top, high, low) = (first << (192 - 8 * count), last(2), last(1));
            let size = (value_of(top) * 100_000_000 + value_of(high)).wrapping_mul(100_000_000);
            let size = size.wrapping_add(value_of(low));
            (non_digits(top) | non_digits(high) | non_digits(low) | size >> 63, size)
        }
        _ => return None,
    };
    let leading_zero = (first as u8 == 0) & (count > 1);
    ((wrong == 0) & !leading_zero).then_some((size as i64 ^ -(sign as i64)).wrapping_add(sign as i64))
}

/// The size, in hundred-millionths, of a number with one to seven digits before `mark` and up to eight after.
#[inline(always)]
fn quick_fixed(window: &Window, length: usize, mark: u8) -> Option<i64> {
    let sign = usize::from(window[0] == b'-');
    let (count, first) = (length.wrapping_sub(sign), digits(window, sign));
    let whole = (non_digits(first).trailing_zeros() as usize / 8).min(count);
    let places = (count - whole).saturating_sub(1);
    let fraction = digits(window, sign + whole + 1) & LOW_BYTES[places & 15];
    let marked = (count == whole) | (window[sign + whole] == mark);
    let leading_zero = (first as u8 == 0) & (whole > 1);
    let valid = (1..8).contains(&whole) & (places <= 8) & marked & (non_digits(fraction) == 0) & !leading_zero;
    valid.then(|| (value_of(first << (64 - 8 * whole)) * 100_000_000 + value_of(fraction)) as i64)
}

/// Exact: both the size and its divisor are doubles without rounding, and a division rounds once.
#[inline(always)]
pub fn quick_double(window: &Window, length: usize, mark: u8) -> Option<f64> {
    let size = quick_fixed(window, length, mark)? as f64 / 1e8;
    Some(f64::from_bits(size.to_bits() | u64::from(window[0] == b'-') << 63))
}

/// The unscaled value, if `scale` places hold it exactly.
#[inline(always)]
pub fn quick_decimal(window: &Window, length: usize, mark: u8, scale: u32) -> Option<i128> {
    let (size, unit) = (quick_fixed(window, length, mark)?, 10i64.pow(8u32.checked_sub(scale)?));
    (size % unit == 0).then(|| i128::from(if window[0] == b'-' { -size / unit } else { size / unit }))
}

/// A number with a point in it, of any length.
pub fn pointed_double(text: &[u8]) -> Option<f64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let whole = unsigned.iter().position(|byte| !byte.is_ascii_digit())?;
    if unsigned[whole] != b'.' || (whole > 1 && unsigned[0] == b'0') {
        return None;
    }
    fast_float2::parse(text).ok().filter(|number: &f64| number.is_normal())
}

/// NaN and the infinities, as programs write them. `Nan` is a name.
pub fn named_double(text: &[u8]) -> Option<f64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    match unsigned {
        b"nan" | b"NaN" | b"NAN" => Some(f64::NAN),
        b"inf" | b"Inf" | b"INF" | b"infinity" | b"Infinity" | b"INFINITY" => {
            Some(if unsigned.len() < text.len() { f64::NEG_INFINITY } else { f64::INFINITY })
        }
        _ => None,
    }
}

/// The parts of any number in decimal notation.
pub struct Numeral<'a> {
    text: &'a [u8],
    pub whole: &'a [u8],
    /// The digits after the decimal mark, if there is a mark.
    pub fraction: Option<&'a [u8]>,
    /// From the `e` on, or empty.
    pub exponent: &'a [u8],
}

impl<'a> Numeral<'a> {
    pub fn scan(text: &'a [u8], mark: u8) -> Option<Self> {
        let unsigned = |text: &'a [u8]| if let [b'-' | b'+', rest @ ..] = text { rest } else { text };
        let digits = |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (whole, rest) = digits(unsigned(text));
        let (fraction, exponent) = match rest.strip_prefix(&[mark]).map(digits) {
            Some((fraction, rest)) => (Some(fraction), rest),
            None => (None, rest),
        };
        let ends_well = match exponent {
            [] => true,
            [b'e' | b'E', power @ ..] => matches!(digits(unsigned(power)), ([_, ..], [])),
            _ => false,
        };
        let has_digit = !whole.is_empty() || fraction.is_some_and(|fraction| !fraction.is_empty());
        (ends_well && has_digit).then_some(Self { text, whole, fraction, exponent })
    }

    /// Whether it has a leading zero or plus, which matters in a code and which a number would lose.
    pub fn is_code(&self) -> bool {
        self.text[0] == b'+' || matches!(self.whole, [b'0', _, ..])
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction.unwrap_or_default()).map(|digit| digit - b'0')
    }

    /// The nearest double, unless the number is too large or too small for one.
    pub fn double(&self) -> Option<f64> {
        let number: f64 = match memchr::memchr(b',', self.text) {
            Some(at) => fast_float2::parse([&self.text[..at], b".", &self.text[at + 1..]].concat()),
            None => fast_float2::parse(self.text),
        }
        .ok()?;
        (number.is_finite() && (number != 0.0 || self.digits().all(|digit| digit == 0))).then_some(number)
    }

    /// The number times ten to the `scale`, if that is a whole number.
    pub fn scaled(&self, scale: u32) -> Option<i128> {
        let power: i32 = match self.exponent {
            [] => 0,
            [_, power @ ..] => str::from_utf8(power).ok()?.parse().ok()?,
        };
        let kept = self.whole.len() as i64 + i64::from(power) + i64::from(scale);
        let (mut size, mut count) = (0i128, 0);
        for digit in self.digits() {
            if count < kept {
                size = size.checked_mul(10)?.checked_add(digit.into())?;
            } else if digit != 0 {
                return None;
            }
            count += 1;
        }
        if size != 0 && count < kept {
            size = size.checked_mul(10i128.checked_pow(u32::try_from(kept - count).ok()?)?)?;
        }
        Some(if self.text[0] == b'-' { -size } else { size })
    }
}
