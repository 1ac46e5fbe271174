//! The narrowest type that holds every value seen so far, unchanged.

use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::moment::{DayOrder, Moment, time_of_day};
use super::number::{Numeral, named_double};
use super::spelling::Formats;
use crate::data::types::{self, TEXT, TIME, TIMESTAMP};

/// The readings of a column that no value has ruled out. The order of the values makes no difference.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Guess {
    has_values: bool,
    boolean: bool,
    time: bool,
    point: Option<Numbers>,
    comma: Option<Numbers>,
    /// The mark that is a decimal one even where it could separate thousands, as in `1.234`.
    trusted_mark: u8,
    day_first: Option<Moments>,
    month_first: Option<Moments>,
    date_format: bool,
    timestamp_format: Option<Moments>,
}

/// What was seen of a column's numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Numbers {
    whole_digits: u8,
    scale: u8,
    has_mark: bool,
    /// A mark that cannot be one between thousands.
    sure_mark: bool,
    /// An exponent, NaN or infinity.
    floating: bool,
    /// Something like `0E8`, which is a number only among fractions.
    code_like: bool,
    /// `+44` is a number only among fractions or negative numbers.
    has_plus: bool,
    has_minus: bool,
    past_double: bool,
    past_bigint: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Moments {
    has_clock: bool,
    has_zone: bool,
    has_nanos: bool,
    past_nanos: bool,
    needs_order: bool,
}

/// How a column's dates are written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Dates {
    Common(Option<DayOrder>),
    DateFormat,
    TimestampFormat,
}

impl Guess {
    /// Open to every type. With `either_mark`, a comma may be the decimal mark unless an option says otherwise.
    pub fn new(formats: &Formats, either_mark: bool) -> Self {
        let allows = |mark, default: bool| formats.spelling.decimal_mark.map_or(default, |given| given == mark);
        let (point, comma) = (allows(b'.', true), allows(b',', either_mark));
        Self {
            boolean: true,
            time: true,
            point: point.then(Numbers::default),
            comma: comma.then(Numbers::default),
            trusted_mark: if comma { b',' } else { b'.' },
            ..Self::dates(formats)
        }
    }

    /// Open to dates and timestamps only.
    pub fn dates(formats: &Formats) -> Self {
        let allowing = |order| formats.day_order.is_none_or(|given| given == order).then(Moments::default);
        Self {
            day_first: allowing(DayOrder::DayFirst),
            month_first: allowing(DayOrder::MonthFirst),
            date_format: formats.date.is_some(),
            timestamp_format: formats.timestamp.as_ref().map(|_| Moments::default()),
            ..Self::default()
        }
    }

    /// Takes what [`Formats::value`] gave.
    pub fn add(&mut self, text: &[u8], formats: &Formats) {
        self.has_values = true;
        self.boolean = self.boolean && boolean(text).is_some();
        self.time = self.time && time_of_day(text).is_some();
        if self.point.is_some() || self.comma.is_some() {
            let text = formats.without_thousands(text);
            self.point = self.point.and_then(|numbers| numbers.add(&text, b'.'));
            self.comma = self.comma.and_then(|numbers| numbers.add(&text, b','));
        }
        let ordered = |moments: Option<Moments>, order| Some(moments?.add(Moment::scan(text, Some(order))?));
        self.day_first = ordered(self.day_first, DayOrder::DayFirst);
        self.month_first = ordered(self.month_first, DayOrder::MonthFirst);
        self.date_format = self.date_format && Dates::DateFormat.read(text, formats).and_then(Moment::days).is_some();
        self.timestamp_format =
            self.timestamp_format.and_then(|moments| Some(moments.add(Dates::TimestampFormat.read(text, formats)?)));
    }

    pub fn data_type(&self) -> DataType {
        let typed = match (self.numbers(), self.moments()) {
            _ if !self.has_values => None,
            (_, Some((Dates::DateFormat, _))) => Some(DataType::Date32),
            (_, Some((_, moments))) => Some(moments.data_type()),
            (Some((mark, numbers)), _) if numbers.is_clear(mark == self.trusted_mark) => numbers.data_type(),
            _ if self.boolean => Some(DataType::Boolean),
            _ => self.time.then_some(TIME),
        };
        typed.unwrap_or(TEXT)
    }

    pub fn has_values(&self) -> bool {
        self.has_values
    }

    /// Whether only text can hold the values, whatever others follow.
    pub fn is_text(&self) -> bool {
        let dates = self.day_first.or(self.month_first).or(self.timestamp_format).is_some() || self.date_format;
        !(self.boolean || self.time || self.numbers().is_some() || dates)
    }

    /// Whether the values are dates that may have either the day or the month first.
    pub fn has_ambiguous_dates(&self) -> bool {
        self.moments().is_none() && self.day_first.is_some() && self.month_first.is_some()
    }

    /// Whether the values are numbers whose mark may either be decimal or separate thousands.
    pub fn has_ambiguous_mark(&self) -> bool {
        self.numbers().is_some_and(|(mark, numbers)| !numbers.is_clear(mark == self.trusted_mark))
    }

    /// Whether its timestamps have nanoseconds, which the type that holds them does not keep.
    pub fn drops_nanos(&self) -> bool {
        self.moments().is_some_and(|(_, moments)| moments.has_nanos && (moments.has_zone || moments.past_nanos))
    }

    /// Why values that are all numbers or all dates are text, or not kept whole. It follows the column's name.
    pub fn doubt(&self) -> Option<&'static str> {
        if self.drops_nanos() {
            Some("holds nanoseconds, which are read as microseconds")
        } else if !self.has_values || self.data_type() != TEXT {
            None
        } else if self.has_ambiguous_dates() {
            Some("is read as text: its dates may have the day or the month first; say which with dateformat")
        } else if self.has_ambiguous_mark() {
            Some("is read as text: a number like 1.234 may have a fraction or thousands; set decimal_separator")
        } else {
            let is_too_long = self.numbers().is_some_and(|(_, numbers)| numbers.past_double && numbers.floating);
            is_too_long
                .then_some("is read as text: no type of number holds all of its digits; a CAST to DOUBLE rounds them")
        }
    }

    /// Lets one column that clearly has decimal points speak for the others of its table.
    pub fn share_marks(guesses: &mut [&mut Self]) {
        let is_sure = |numbers: Option<Numbers>| numbers.is_some_and(|numbers| numbers.sure_mark);
        if guesses.iter().any(|guess| is_sure(guess.point)) && !guesses.iter().any(|guess| is_sure(guess.comma)) {
            guesses.iter_mut().for_each(|guess| guess.trusted_mark = b'.');
        }
    }

    pub(super) fn decimal_mark(&self) -> Option<u8> {
        self.numbers().map(|(mark, _)| mark)
    }

    pub(super) fn date_spelling(&self) -> Option<Dates> {
        self.moments().filter(|_| self.has_values).map(|(dates, _)| dates)
    }

    fn numbers(&self) -> Option<(u8, Numbers)> {
        self.point.map(|numbers| (b'.', numbers)).or(self.comma.map(|numbers| (b',', numbers)))
    }

    fn moments(&self) -> Option<(Dates, Moments)> {
        match (self.timestamp_format, self.day_first, self.month_first) {
            _ if self.date_format => Some((Dates::DateFormat, Moments::default())),
            (Some(moments), ..) => Some((Dates::TimestampFormat, moments)),
            (_, Some(moments), Some(_)) => (!moments.needs_order).then_some((Dates::Common(None), moments)),
            (_, Some(moments), None) => Some((Dates::Common(Some(DayOrder::DayFirst)), moments)),
            (_, None, moments) => Some((Dates::Common(Some(DayOrder::MonthFirst)), moments?)),
        }
    }
}

impl Numbers {
    #[inline]
    fn add(mut self, text: &[u8], mark: u8) -> Option<Self> {
        let Some(numeral) = Numeral::scan(text, mark) else {
            return named_double(text).map(|_| Self { floating: true, ..self });
        };
        if numeral.is_code() {
            return None;
        }
        let whole = numeral.whole;
        self.has_plus |= text[0] == b'+';
        self.has_minus |= text[0] == b'-';
        self.whole_digits = self.whole_digits.max(whole.len().min(99) as u8);
        if let Some(fraction) = numeral.fraction {
            self.scale = self.scale.max(fraction.len().min(99) as u8);
            self.has_mark = true;
            self.sure_mark |= fraction.len() != 3 || !matches!(whole, [b'1'..=b'9', ..]) || whole.len() > 3;
        }
        if !numeral.exponent.is_empty() || whole.len() > 38 {
            numeral.double()?;
        }
        if let [letter, next, ..] = numeral.exponent {
            self.floating = true;
            self.sure_mark |= numeral.fraction.is_some();
            self.code_like |= next.is_ascii_digit() && (*letter == b'E' || whole == b"0");
        } else if numeral.fraction.is_none() && whole.len() > 15 {
            let number = numeral.scaled(0).unwrap_or(i128::MAX);
            self.past_double |= number.unsigned_abs() > 1 << 53;
            self.past_bigint |= i64::try_from(number).is_err();
        }
        Some(self)
    }

    fn is_clear(&self, is_trusted: bool) -> bool {
        !self.has_mark || self.sure_mark || is_trusted
    }

    fn data_type(&self) -> Option<DataType> {
        let has_fractions = self.has_mark || self.floating;
        if self.has_plus && !(self.has_mark || self.has_minus) {
            None
        } else if self.past_bigint || (self.past_double && has_fractions) {
            (!self.floating && self.whole_digits + self.scale <= 38).then(|| types::decimal(38, self.scale as i8))
        } else if has_fractions {
            (self.has_mark || !self.code_like).then_some(DataType::Float64)
        } else {
            Some(DataType::Int64)
        }
    }
}

impl Moments {
    fn add(self, moment: Moment) -> Self {
        Self {
            has_clock: self.has_clock || moment.has_clock,
            has_zone: self.has_zone || moment.has_zone,
            has_nanos: self.has_nanos || moment.nanos != 0,
            past_nanos: self.past_nanos || moment.all_nanos().is_none(),
            needs_order: self.needs_order || moment.needs_order,
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self { has_clock: false, .. } => DataType::Date32,
            Self { has_zone: true, .. } => types::timestamp_tz(),
            Self { has_nanos: true, past_nanos: false, .. } => DataType::Timestamp(TimeUnit::Nanosecond, None),
            _ => TIMESTAMP,
        }
    }
}

impl Dates {
    #[inline]
    pub(super) fn read(self, text: &[u8], formats: &Formats) -> Option<Moment> {
        match self {
            Self::Common(order) => Moment::scan(text, order),
            Self::DateFormat => formats.date.as_ref()?.parse(text).map(Moment::from),
            Self::TimestampFormat => formats.timestamp.as_ref()?.parse(text).map(Moment::from),
        }
    }
}

/// Only these two words: `T`, `F` and `NO` are as often a size, a sex and a country.
#[inline]
pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}
