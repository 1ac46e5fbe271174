//! Numbers in text: the common spellings eight digits at a time, and then every other.
//!
//! The kernels and the quick parsers decline all that a guessed type may not hold unchanged, such as `007` and `+1`.

use super::lanes::Head;

/// What a kernel gives for a cell that it leaves to another parser.
pub const DECLINED: u64 = u64::MAX >> 1;

const EACH_BYTE: u64 = u64::MAX / 255;
/// After an exclusive or with this, a digit has its own value.
const ZEROS: u64 = EACH_BYTE * b'0' as u64;

/// Zero if all are digits. Otherwise its lowest bit is in the first byte that is not one.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(EACH_BYTE * 0x76) | digits) & (EACH_BYTE * 0x80)
}

/// The number that eight digits spell, the lowest byte's first.
#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16);
    (fours & 0xffff) * 10_000 + (fours >> 32 & 0xffff)
}

/// A cell after its minus, if it has one.
struct Digits {
    /// 1 or 0.
    minus: u64,
    low: u64,
    high: u64,
    /// Eight for each byte. It is 0 if the cell is longer than its head.
    bits: u64,
}

impl Digits {
    #[inline(always)]
    fn of(Head { low, high, length, .. }: Head) -> Self {
        let minus = u64::from(low & 0xff == u64::from(b'-'));
        let (low, high) = if minus == 1 { (low >> 8 | high << 56, high >> 8) } else { (low, high) };
        let bits = if length.wrapping_sub(1) < 16 { length.wrapping_sub(minus) << 3 } else { 0 };
        Self { minus, low: low ^ ZEROS, high: high ^ ZEROS, bits }
    }

    #[inline(always)]
    fn signed(&self, size: u64) -> u64 {
        (size ^ self.minus.wrapping_neg()).wrapping_add(self.minus)
    }

    /// The size, in units of the last of `scale` places, of a number with one to seven digits before `mark`.
    #[inline(always)]
    fn fixed(&self, mark: u8, scale: u32, unit: u32) -> (u64, bool) {
        let Self { low, high, bits, .. } = *self;
        let whole = (u64::from(non_digits(low).trailing_zeros()) & !7).min(bits);
        let places = bits.wrapping_sub(whole).saturating_sub(8);
        let rest = low >> (whole & 63);
        let beyond = (u64::MAX << (places >> 1 & 63)) << (places >> 1 & 63);
        let fraction = (rest >> 8 | high << (56u64.wrapping_sub(whole) & 63)) & !beyond;
        let is_marked = (bits == whole) | (rest & 0xff == u64::from(mark ^ b'0'));
        let is_code = (low & 0xff == 0) & (whole > 8);
        let fits = (whole.wrapping_sub(8) < 56) & (places <= u64::from(8 * scale));
        let units = (value_of(low << (whole.wrapping_neg() & 63)) & 0xffff_ffff) * u64::from(unit);
        let size = units.wrapping_add(value_of(fraction.wrapping_shl(64 - 8 * scale)));
        (size, fits & is_marked & !is_code & (non_digits(fraction) == 0))
    }
}

/// An `i64` of up to 16 characters.
#[inline(always)]
pub fn integer(head: Head) -> u64 {
    let digits @ Digits { low, high, bits, .. } = Digits::of(head);
    let shift = bits.wrapping_neg() & 63;
    let (first, last) =
        if bits > 64 { (low << shift, high << shift | low >> 1 >> (63 - shift)) } else { (0, low << shift) };
    let size = ((value_of(first) & 0xffff_ffff) * 100_000_000).wrapping_add(value_of(last));
    let is_code = (low & 0xff == 0) & (bits > 8);
    if (bits != 0) & !is_code & (non_digits(first) | non_digits(last) == 0) { digits.signed(size) } else { DECLINED }
}

/// An `f64`. It is exact: both the size and its divisor are doubles without rounding, and a division rounds once.
#[inline(always)]
pub fn double(head: Head, mark: u8) -> u64 {
    // The last bit of this double is worth one, and few processors convert vectors of integers.
    const BIAS: f64 = (1u64 << 52) as f64;
    let digits = Digits::of(head);
    let (size, is_valid) = digits.fixed(mark, 8, 100_000_000);
    let number = (f64::from_bits(BIAS.to_bits() | size) - BIAS) / 1e8;
    if is_valid { number.to_bits() | digits.minus << 63 } else { DECLINED }
}

/// An `i64` in units of the last of `scale` places, which are at most eight. `unit` is ten to that power.
#[inline(always)]
pub fn decimal(head: Head, mark: u8, scale: u32, unit: u32) -> u64 {
    let digits = Digits::of(head);
    let (size, is_valid) = digits.fixed(mark, scale, unit);
    if is_valid { digits.signed(size) } else { DECLINED }
}

/// An optional minus, and 8 to 19 digits with no leading zero.
#[inline(always)]
pub fn long_integer(text: &[u8]) -> Option<i64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) ^ ZEROS;
    let (first, (odd, rest)) = (word(unsigned.first_chunk()?), unsigned.as_rchunks::<8>());
    let top = first << 8 << (56 - 8 * odd.len());
    let (mut size, mut wrong) = (value_of(top), non_digits(top));
    for digits in rest.iter().take(2).map(word) {
        (size, wrong) = (size.wrapping_mul(100_000_000).wrapping_add(value_of(digits)), wrong | non_digits(digits));
    }
    let size = i64::try_from(size).ok().filter(|_| wrong == 0 && unsigned.len() <= 19 && unsigned[0] != b'0')?;
    Some(if unsigned.len() < text.len() { -size } else { size })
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
    match text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text) {
        b"nan" | b"NaN" | b"NAN" => Some(f64::NAN),
        b"inf" | b"Inf" | b"INF" | b"infinity" | b"Infinity" | b"INFINITY" => {
            Some(if text[0] == b'-' { f64::NEG_INFINITY } else { f64::INFINITY })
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

    /// Whether it has a leading zero, or a plus as a telephone number has, which a number would lose.
    pub fn is_code(&self) -> bool {
        (self.text[0] == b'+' && self.whole.len() > 6) || matches!(self.whole, [b'0', _, ..])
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
