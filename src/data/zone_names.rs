//! The names of time zones.

use jiff::tz::TimeZone;

use crate::error::{Error, Result};

/// Names that Java and ICU know and IANA does not.
const ALIASES: [(&str, &str); 4] =
    [("PST", "America/Los_Angeles"), ("CST", "America/Chicago"), ("JST", "Asia/Tokyo"), ("IST", "Asia/Kolkata")];

/// The whole hours east of UTC that a name such as `UTC+3` or `GMT-05:00` gives.
fn hours_east(name: &str) -> Option<i8> {
    let (start, offset) = name.split_at_checked(3)?;
    let has_offset = ["UTC", "GMT"].iter().any(|utc| utc.eq_ignore_ascii_case(start)) && offset.starts_with(['+', '-']);
    offset.strip_suffix(":00").unwrap_or(offset).parse().ok().filter(|_| has_offset)
}

/// By its IANA name, in any case, or by its hours from UTC.
pub fn find(name: &str) -> Option<TimeZone> {
    if let Some(hours) = hours_east(name).filter(|&hours| hours != 0) {
        // IANA counts these hours to the west.
        return find(&format!("Etc/GMT{:+}", -i16::from(hours)));
    }
    let name = ALIASES.iter().find(|alias| alias.0.eq_ignore_ascii_case(name)).map_or(name, |alias| alias.1);
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

pub fn unknown(name: &str) -> Error {
    Error::invalid(format!("there is no time zone named {name:?}"))
        .with_hint("use an IANA name, such as Europe/Paris or UTC")
}

/// The name as IANA spells it.
pub fn canonical(name: &str) -> Result<String> {
    find(name).and_then(|zone| Some(zone.iana_name()?.into())).ok_or_else(|| unknown(name))
}
