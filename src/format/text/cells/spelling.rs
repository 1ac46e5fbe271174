//! What a table's options say about how its values are written.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::moment::DayOrder;
use crate::error::Result;
use crate::expr::{TimeFormat, Zone};

/// What, besides nothing, stands for a missing value in a column of numbers, dates or booleans, in any case.
const MARKERS: [&[u8]; 5] = [b"NA", b"N/A", b"#N/A", b"NULL", b"\\N"];

#[inline]
pub(super) fn is_marker(text: &[u8]) -> bool {
    text.len() <= 4 && MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spelling {
    /// The texts that are NULL in a column of any type.
    pub nulls: Vec<String>,
    /// Whether they are NULL in quotes too. `""` never is, in a text column.
    pub quoted_nulls: bool,
    pub decimal_mark: Option<u8>,
    pub thousands: Option<String>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    /// On whose clocks a TIMESTAMPTZ is that gives no zone of its own.
    pub time_zone: String,
}

impl Default for Spelling {
    fn default() -> Self {
        Self {
            nulls: vec![String::new()],
            quoted_nulls: true,
            decimal_mark: None,
            thousands: None,
            date_format: None,
            timestamp_format: None,
            time_zone: "UTC".into(),
        }
    }
}

/// A [`Spelling`] that is ready for use.
pub struct Formats {
    pub spelling: Spelling,
    pub(super) date: Option<TimeFormat>,
    pub(super) timestamp: Option<TimeFormat>,
    /// That of the formats, which then holds for dates that match neither.
    pub(super) day_order: Option<DayOrder>,
    pub(super) zone: Zone,
}

impl Formats {
    pub fn new(spelling: &Spelling) -> Result<Self> {
        let compile = |format: &Option<String>| format.as_deref().map(TimeFormat::new).transpose();
        let (date, timestamp) = (compile(&spelling.date_format)?, compile(&spelling.timestamp_format)?);
        let day_order = [&spelling.date_format, &spelling.timestamp_format].into_iter().flatten().find_map(|format| {
            match format.trim_start_matches(['%', '-']).bytes().next()? {
                b'd' => Some(DayOrder::DayFirst),
                b'm' => Some(DayOrder::MonthFirst),
                _ => None,
            }
        });
        Ok(Self { spelling: spelling.clone(), date, timestamp, day_order, zone: Zone::named(&spelling.time_zone)? })
    }

    pub(super) fn is_null(&self, text: &[u8]) -> bool {
        self.spelling.nulls.iter().any(|null| null.as_bytes() == text)
    }

    /// Whether an option names a text for NULL, which may look like a value.
    pub(super) fn has_named_nulls(&self) -> bool {
        self.spelling.nulls.iter().any(|null| !null.is_empty())
    }

    /// A cell of a column that is not text, without the spaces around it. `None` if it is NULL.
    #[inline]
    pub fn value<'a>(&self, cell: &'a [u8]) -> Option<&'a [u8]> {
        let text = cell.trim_ascii();
        (!text.is_empty() && !is_marker(text) && !self.is_null(cell) && !self.is_null(text)).then_some(text)
    }

    /// A number without its separators, if they stand between groups of digits. `1,5` is not 15.
    pub(super) fn without_thousands<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some((separator, Ok(number))) = self.spelling.thousands.as_deref().map(|it| (it, str::from_utf8(text)))
        else {
            return text.into();
        };
        let Some((leading, last)) = number.rsplit_once(separator) else { return text.into() };
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let mut groups = leading.trim_start_matches(['-', '+']).split(separator);
        // In India, the groups before the last have two digits.
        let is_grouped = last.bytes().take_while(u8::is_ascii_digit).count() == 3
            && groups.next().is_some_and(|first| !first.is_empty() && is_digits(first))
            && groups.all(|group| matches!(group.len(), 2 | 3) && is_digits(group));
        if is_grouped { number.replace(separator, "").into_bytes().into() } else { text.into() }
    }
}
