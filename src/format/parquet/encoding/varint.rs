//! Integers of seven bits to a byte, as Thrift, Snappy and Parquet's own encodings have them.

pub fn write(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn write_signed(number: i64, out: &mut Vec<u8>) {
    write(((number << 1) ^ (number >> 63)) as u64, out);
}

/// Reads the number at `at`, and moves past it.
pub fn read(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.get(*at)?;
        *at += 1;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub fn read_signed(bytes: &[u8], at: &mut usize) -> Option<i64> {
    read(bytes, at).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// The bytes that [`write`] takes.
pub fn length(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}
