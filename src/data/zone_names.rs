//! The names of time zones.

use jiff::tz::TimeZone;

use crate::error::{Error, Result};

/// Names that Java and ICU know and IANA does not.
const ALIASES: [(&str, &str); 4] =
    [("PST", "America/Los_Angeles"), ("CST", "America/Chicago"), ("JST", "Asia/Tokyo"), ("IST", "Asia/Kolkata")];

/// By its IANA name, in any case.
pub fn find(name: &str) -> Option<TimeZone> {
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
