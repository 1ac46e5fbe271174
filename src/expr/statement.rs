//! What every expression of a statement is bound with: its start, and the session's time zone.
//!
//! They belong to the thread that binds, since any cast, at any depth of the binder or of a rewrite, may need the zone.

use std::cell::RefCell;

use arrow::datatypes::DataType;

use super::zone::Zone;
use crate::data::types;

thread_local! {
    static CURRENT: RefCell<(Option<i64>, Zone)> = const { RefCell::new((None, Zone::UTC)) };
}

/// Holds for what this thread binds until the next call.
pub fn begin_statement(zone: Zone) {
    CURRENT.set((Some(jiff::Timestamp::now().as_microsecond()), zone));
}

/// When the statement began, in microseconds since 1970.
pub fn now() -> i64 {
    CURRENT.with_borrow(|current| current.0).unwrap_or_else(|| jiff::Timestamp::now().as_microsecond())
}

pub fn session_zone() -> Zone {
    CURRENT.with_borrow(|current| current.1.clone())
}

/// The type with the session's zone for each TIMESTAMPTZ in it.
pub fn in_session_zone(data_type: &DataType) -> DataType {
    CURRENT
        .with_borrow(|(_, zone)| if zone.is_utc() { data_type.clone() } else { types::in_zone(data_type, zone.name()) })
}
