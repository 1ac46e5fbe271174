//! Integers, decimals and floats.

use crate::expr::word::pow10;

const EIGHT_DIGITS: u64 = 100_000_000;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The digits of a number below 10^8, one to a byte, the first in the lowest. All are found at
/// once, by dividing the halves of a word and then its quarters.
#[inline(always)]
fn digit_bytes(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0xf_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
}

/// Appends all but the first `skipped` of eight digits. A store of fixed size needs no call to copy.
#[inline(always)]
fn append(digits: u64, skipped: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&((digits | ASCII_ZEROS) >> (8 * skipped)).to_le_bytes());
    out.truncate(out.len() - skipped);
}

/// A number as exactly `width` digits, from 1 to 24.
#[inline]
pub fn padded(number: u64, width: usize, out: &mut Vec<u8>) {
    if width > 8 {
        padded(number / EIGHT_DIGITS, width - 8, out);
    }
    append(digit_bytes(number % EIGHT_DIGITS), 8 - width.min(8), out);
}

#[inline]
pub fn unsigned(number: u64, out: &mut Vec<u8>) {
    if number >= EIGHT_DIGITS {
        return padded(number, number.ilog10() as usize + 1, out);
    }
    let digits = digit_bytes(number);
    append(digits, (digits | 1 << 56).trailing_zeros() as usize / 8, out);
}

#[inline]
pub fn integer(number: i64, out: &mut Vec<u8>) {
    if number < 0 {
        out.push(b'-');
    }
    unsigned(number.unsigned_abs(), out);
}

/// The shape of a DECIMAL.
#[derive(Clone, Copy)]
pub struct DecimalLayout {
    pub scale: u8,
    /// False if every digit is after the point, so that not even a zero comes before it.
    pub has_whole: bool,
}

impl DecimalLayout {
    pub fn new(precision: u8, scale: i8) -> Self {
        Self { scale: scale as u8, has_whole: precision > scale as u8 }
    }
}

#[inline]
pub fn decimal(unscaled: i128, DecimalLayout { scale, has_whole }: DecimalLayout, out: &mut Vec<u8>) {
    if unscaled < 0 {
        out.push(b'-');
    }
    if let (Ok(number), Ok(unit)) = (u64::try_from(unscaled.unsigned_abs()), u64::try_from(pow10(scale))) {
        if has_whole {
            unsigned(number / unit, out);
        }
        if scale > 0 {
            out.push(b'.');
            padded(number % unit, scale.into(), out);
        }
        return;
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    out.extend(std::iter::repeat_n(b'0', (usize::from(scale) + usize::from(has_whole)).saturating_sub(digits.len())));
    out.extend_from_slice(digits);
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), b'.');
    }
}

/// The fewest digits that read back as the same number, with an exponent outside 0.0001 to 10^16.
#[inline]
pub fn float<F: zmij::Float + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) {
    let (wide, mut buffer): (f64, _) = (number.into(), zmij::Buffer::new());
    if (1e-4..1e12).contains(&wide.abs()) || wide == 0.0 {
        out.extend_from_slice(buffer.format_finite(number).as_bytes());
    } else if wide.is_finite() {
        let shortest = Shortest::new(buffer.format_finite(number));
        if (-4..16).contains(&shortest.exponent) { shortest.fixed(out) } else { shortest.scientific(true, out) }
    } else {
        out.extend_from_slice(if wide.is_nan() {
            b"nan"
        } else if wide > 0.0 {
            b"inf"
        } else {
            b"-inf"
        });
    }
}

/// A finite number that is not zero, as its significant digits and the power of ten of the first.
pub struct Shortest {
    is_negative: bool,
    digits: [u8; 32],
    count: usize,
    pub exponent: i32,
}

impl Shortest {
    pub fn new(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let mantissa = mantissa.trim_start_matches('-');
        let all = || mantissa.bytes().filter(u8::is_ascii_digit);
        let zeros = all().take_while(|&digit| digit == b'0').count();
        let mut digits = [b'0'; 32];
        digits.iter_mut().zip(all().skip(zeros)).for_each(|(slot, digit)| *slot = digit);
        let whole = mantissa.find('.').unwrap_or(mantissa.len());
        Self {
            is_negative: text.starts_with('-'),
            count: digits.iter().rposition(|&digit| digit != b'0').map_or(1, |last| last + 1),
            digits,
            exponent: exponent.parse().unwrap_or(0) + whole as i32 - zeros as i32 - 1,
        }
    }

    /// The exponent must be below 31.
    pub fn fixed(&self, out: &mut Vec<u8>) {
        out.extend(self.is_negative.then_some(b'-'));
        if self.exponent < 0 {
            out.extend_from_slice(b"0.");
            out.extend(std::iter::repeat_n(b'0', (-self.exponent - 1) as usize));
            out.extend_from_slice(&self.digits[..self.count]);
        } else {
            let whole = self.exponent as usize + 1;
            out.extend_from_slice(&self.digits[..whole]);
            out.push(b'.');
            out.extend_from_slice(&self.digits[whole..self.count.max(whole + 1)]);
        }
    }

    /// As in C, the exponent has a sign and two digits if `like_c`.
    pub fn scientific(&self, like_c: bool, out: &mut Vec<u8>) {
        out.extend(self.is_negative.then_some(b'-'));
        out.push(self.digits[0]);
        out.extend((self.count > 1).then_some(b'.'));
        out.extend_from_slice(&self.digits[1..self.count]);
        out.push(b'e');
        out.extend(if self.exponent < 0 { Some(b'-') } else { like_c.then_some(b'+') });
        out.extend((like_c && self.exponent.abs() < 10).then_some(b'0'));
        unsigned(self.exponent.unsigned_abs().into(), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::parse;

    fn formatted(write: impl Fn(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn integers_match_the_standard_library() {
        let edges = (0..19).flat_map(|power| [-1, 0, 1].map(|step| 10i64.pow(power) + step));
        for number in edges.chain((0..100_000_000).step_by(9973)).chain([i64::MAX, i64::MIN, -7]) {
            assert_eq!(formatted(|out| integer(number, out)), number.to_string());
        }
    }

    #[test]
    fn decimals_and_doubles_read_back_unchanged() {
        let mut bits = 1u64;
        for round in 0..5000 {
            bits = bits.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            let (unscaled, scale) = ((i128::from(bits as i64) << 60) >> (round % 120), (round % 39) as i8);
            let text = formatted(|out| decimal(unscaled, DecimalLayout::new(38, scale), out));
            assert_eq!(parse::decimal(text.as_bytes(), 38, scale), Some(unscaled), "{text}");
            let near_one = bits as f64 * 10f64.powi(round % 30 - 28);
            for number in [f64::from_bits(bits), near_one].into_iter().filter(|number| !number.is_nan()) {
                assert_eq!(parse::double(formatted(|out| float(number, out)).as_bytes()), Some(number));
            }
        }
    }
}
