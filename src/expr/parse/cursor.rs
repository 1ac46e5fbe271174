//! A place in text that is being parsed.

use std::ops::RangeInclusive;

/// The bytes that have not been read. A read that fails leaves it where it was.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Option<u8> {
        self.0.first().copied()
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        self.0.split_first().filter(|(first, _)| **first == byte).map(|(_, rest)| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    /// Reads `word` in any case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(head, _)| head.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Reads a sign if there is one, and tells whether it is a minus.
    pub fn is_negative(&mut self) -> bool {
        !self.eat(b'+') && self.eat(b'-')
    }

    pub fn take_while(&mut self, holds: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| holds(byte)).count());
        self.0 = rest;
        taken
    }

    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    /// Reads as many digits as there are, within `count`, which is at most 18.
    #[inline]
    pub fn number(&mut self, count: RangeInclusive<usize>) -> Option<i64> {
        let digits = self.0.iter().take(*count.end()).take_while(|byte| byte.is_ascii_digit());
        let (number, read) =
            digits.fold((0, 0), |(number, read), digit| (10 * number + i64::from(digit - b'0'), read + 1));
        (read >= *count.start()).then(|| {
            self.0 = &self.0[read..];
            number
        })
    }

    /// Reads the digits after a decimal point as billionths, and drops any past the ninth.
    pub fn billionths(&mut self) -> i64 {
        let digits = self.take_while(u8::is_ascii_digit);
        (0..9).fold(0, |number, at| 10 * number + digits.get(at).map_or(0, |digit| i64::from(digit - b'0')))
    }
}
