//! Text to values, in the spellings that `CAST` accepts. `None` is text that does not convert.

mod cursor;
mod interval;
mod nested;
mod number;
mod time;

pub(super) use cursor::Cursor;
pub use interval::interval;
pub(super) use nested::{Item, entries, items};
pub use number::{boolean, decimal, double};
pub(super) use number::{float, integer};
pub use time::{Moment, date, time, timestamp};
pub(super) use time::{WrittenZone, date_of_timestamp, zone};

/// The bytes that ASCII text with `\xAB` escapes stands for.
pub(super) fn blob(text: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text);
    loop {
        rest = match rest {
            [] => return Some(bytes),
            [b'\\', b'x', high, low, rest @ ..] => {
                bytes.push((char::from(*high).to_digit(16)? << 4 | char::from(*low).to_digit(16)?) as u8);
                rest
            }
            [b'\\' | 128.., ..] => return None,
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
        };
    }
}
