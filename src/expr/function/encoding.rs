//! Digests, and text and numbers in other alphabets.

use std::fmt::Write;

use arrow::array::ArrayRef;
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::builtin::{Builtin, function};
use super::text::rewrite;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::format::hex_digits;

const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("md5(x VARCHAR|BLOB) -> VARCHAR").about("The MD5 digest, in hexadecimal.", "md5('a')", "0cc175b9c0f1b6a831c399e269772661")
        .costly().runs(digest::<Md5>),
    function("md5_number(x VARCHAR|BLOB) -> VARCHAR")
        .about("The digest as a number. No type holds one so large, so it is text, but `md5_number(x) % n` gives its remainder.", "md5_number('a') % 1000", "772")
        .costly().runs(|args| of_bytes(args, |bytes, out| _ = write!(out, "{}", md5_number(bytes)))),
    function("md5_number_lower(x VARCHAR|BLOB) -> UBIGINT").about("The last 8 bytes of the digest, as a number.", "md5_number_lower('a')", "7000413967451013937")
        .costly().runs(|args| args.map(|row| (md5_number(args.bytes(0)(row)) >> 64) as u64)),
    function("md5_number_upper(x VARCHAR|BLOB) -> UBIGINT").about("The first 8.", "md5_number_upper('a')", "12157170054180749580")
        .costly().runs(|args| args.map(|row| md5_number(args.bytes(0)(row)) as u64)),
    function("sha1(x VARCHAR|BLOB) -> VARCHAR").about("The SHA-1 digest.", "left(sha1('a'), 16)", "86f7e437faa5a7fc")
        .costly().runs(digest::<sha1::Sha1>),
    function("sha256(x VARCHAR|BLOB) -> VARCHAR").about("The SHA-256 digest.", "left(sha256('a'), 16)", "ca978112ca1bbdca")
        .costly().runs(digest::<sha2::Sha256>),
    function("hex(x VARCHAR|BLOB|BIGINT|UBIGINT) -> VARCHAR").aliases(&["to_hex"])
        .about("An integer or bytes in hexadecimal.", "hex(255)", "FF")
        .runs(|args| in_digits(args, |number, out| write!(out, "{number:X}"), to_hex)),
    function("bin(x VARCHAR|BLOB|BIGINT|UBIGINT) -> VARCHAR").aliases(&["to_binary"])
        .about("An integer or bytes in binary.", "bin(5)", "101")
        .runs(|args| in_digits(args, |number, out| write!(out, "{number:b}"), |bytes, out| {
            out.extend(bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| char::from(b'0' + (byte >> bit & 1)))));
        })),
    function("unhex(text VARCHAR) -> BLOB").aliases(&["from_hex"]).about("The bytes that hexadecimal spells.", "unhex('4142')", "AB")
        .tries(|args| decode(args, "hexadecimal", |text| {
            let byte = |pair: &[u8]| pair.iter().try_fold(0, |byte, &digit| Some(16 * byte + char::from(digit).to_digit(16)? as u8));
            text.rchunks(2).rev().map(byte).collect()
        })),
    function("unbin(text VARCHAR) -> BLOB").aliases(&["from_binary"]).about("The bytes that binary digits spell.", "unbin('1000001')", "A")
        .tries(|args| decode(args, "binary", |text| {
            let byte = |digits: &[u8]| digits.iter().try_fold(0, |byte, &digit| Some(2 * byte + char::from(digit).to_digit(2)? as u8));
            text.rchunks(8).rev().map(byte).collect()
        })),
    function("to_base(number BIGINT, radix BIGINT, width? BIGINT) -> VARCHAR")
        .about("A number that is not negative, in a base from 2 to 36.", "to_base(255, 16, 4)", "00FF").tries(to_base),
    function("to_base64(bytes BLOB) -> VARCHAR").aliases(&["base64"]).about("Bytes in Base64.", "to_base64('A')", "QQ==")
        .runs(|args| of_bytes(args, |bytes, out| {
            for group in bytes.chunks(3) {
                let bits = group.iter().zip([16, 8, 0]).fold(0, |bits, (&byte, shift)| bits | usize::from(byte) << shift);
                out.extend((0..4).map(|at| if at > group.len() { '=' } else { BASE64[bits >> (18 - 6 * at) & 63].into() }));
            }
        })),
    function("from_base64(text VARCHAR) -> BLOB").about("The bytes that Base64 spells.", "from_base64('QQ==')", "A")
        .tries(|args| decode(args, "Base64", from_base64)),
    function("encode(text VARCHAR) -> BLOB").about("The UTF-8 bytes of a text.", "encode('é')", r"\xC3\xA9")
        .runs(|args| args.blobs(&|row| Ok(args.bytes(0)(row).into()))),
    function("decode(bytes BLOB) -> VARCHAR").about("The text that UTF-8 bytes spell.", r"decode('\xC3\xA9')", "é")
        .tries(|args| args.try_write(&mut |row, out| push_utf8(args, row, args.bytes(0)(row), out))),
    function("url_encode(text VARCHAR) -> VARCHAR").about("Escapes text for a URL.", "url_encode('a b')", "a%20b")
        .runs(|args| rewrite(args, |text, out| out.extend(utf8_percent_encode(text, URL_ESCAPED)))),
    function("url_decode(text VARCHAR) -> VARCHAR").about("Undoes the `%` escapes of a URL.", "url_decode('a%20b')", "a b")
        .costly().tries(|args| args.try_write(&mut |row, out| {
            push_utf8(args, row, &std::borrow::Cow::from(percent_decode_str(args.texts(0).at(row))), out)
        })),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    function("md5 remainder(x VARCHAR|BLOB, divisor HUGEINT) -> HUGEINT").costly().tries(|args| {
        let (bytes, divisors) = (args.bytes(0), args.values::<i128>(1));
        args.checked("md5_number", |row| md5_number(bytes(row)).checked_rem(divisors.at(row).unsigned_abs()).map(|rest| rest as i128))
    }),
    function("as uuid(text VARCHAR) -> VARCHAR").tries(|args| args.try_write(&mut |row, out| {
        let text = args.texts(0).at(row);
        let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        out.extend(bare.chars().filter(|&next| next != '-').map(|digit| digit.to_ascii_lowercase()));
        if out.len() != 32 || !out.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::data(format!("cannot convert {} to UUID", args.show(0, row))));
        }
        [20, 16, 12, 8].into_iter().for_each(|at| out.insert(at, '-'));
        Ok(true)
    })),
];

fn of_bytes(args: &Args, write: fn(&[u8], &mut String)) -> Result<ArrayRef> {
    let bytes = args.bytes(0);
    args.write(&mut |row, out| write(bytes(row), out))
}

fn digest<D: Digest>(args: &Args) -> Result<ArrayRef> {
    of_bytes(args, |bytes, out| {
        to_hex(&D::digest(bytes), out);
        out.make_ascii_lowercase();
    })
}

fn md5_number(bytes: &[u8]) -> u128 {
    u128::from_le_bytes(Md5::digest(bytes).into())
}

fn in_digits(
    args: &Args,
    number: fn(u64, &mut String) -> std::fmt::Result,
    bytes: fn(&[u8], &mut String),
) -> Result<ArrayRef> {
    if !args.data_type(0).is_integer() {
        return of_bytes(args, bytes);
    }
    let numbers = args.values::<u64>(0);
    args.try_write(&mut |row, out| Ok(number(numbers.at(row), out).is_ok()))
}

fn to_hex(bytes: &[u8], out: &mut String) {
    out.extend(bytes.iter().flat_map(|&byte| hex_digits(byte)).map(char::from));
}

fn decode(args: &Args, alphabet: &str, decode: fn(&[u8]) -> Option<Vec<u8>>) -> Result<ArrayRef> {
    let texts = args.bytes(0);
    args.blobs(&|row| decode(texts(row)).ok_or_else(|| Error::data(format!("{} is not {alphabet}", args.show(0, row)))))
}

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text.strip_suffix(b"==").or_else(|| text.strip_suffix(b"=")).unwrap_or(text);
    let mut bytes = Vec::with_capacity(text.len());
    for group in digits.chunks(4) {
        let add = |bits: usize, (&digit, shift): (&u8, usize)| Some(bits | memchr::memchr(digit, BASE64)? << shift);
        let bits = group.iter().zip([18, 12, 6, 0]).try_fold(0, add)?;
        bytes.extend_from_slice(&(bits as u32).to_be_bytes()[1..group.len()]);
    }
    text.len().is_multiple_of(4).then_some(bytes)
}

fn push_utf8(args: &Args, row: usize, bytes: &[u8], out: &mut String) -> Result<bool> {
    out.push_str(
        str::from_utf8(bytes).map_err(|_| Error::data(format!("{} does not spell UTF-8", args.show(0, row))))?,
    );
    Ok(true)
}

fn to_base(args: &Args) -> Result<ArrayRef> {
    let (numbers, radixes, widths) = (args.values::<i64>(0), args.values::<i64>(1), args.integers_or(2, 0));
    args.try_write(&mut |row, out| {
        let (mut number, radix, width) = (numbers.at(row), radixes.at(row), widths.at(row));
        if number < 0 || !(2..=36).contains(&radix) || !(0..=64).contains(&width) {
            return Err(args.out_of_range("to_base", row));
        }
        while number > 0 || out.len() < width.max(1) as usize {
            out.insert(0, b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[(number % radix) as usize].into());
            number /= radix;
        }
        Ok(true)
    })
}
