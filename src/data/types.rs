//! SQL's types, as the subset of Arrow's that columns have inside the engine.
//!
//! | SQL | Arrow |
//! |---|---|
//! | BOOLEAN, integers, FLOAT, DOUBLE | `Boolean`, `Int8`…`UInt64`, `Float32`, `Float64` |
//! | DECIMAL | `Decimal64` up to 18 digits, then `Decimal128`; HUGEINT is DECIMAL(38, 0) |
//! | VARCHAR, BLOB | `Utf8View`, `BinaryView` |
//! | DATE, TIME, INTERVAL | `Date32`, `Time64` in microseconds, `Interval(MonthDayNano)` |
//! | TIMESTAMP, TIMESTAMP_NS, TIMESTAMPTZ | `Timestamp` in micro- or nanoseconds; the only zone is UTC |
//! | lists, structs, maps | `List`, `Struct`, `Map` of these types |
//! | an untyped NULL | `Null` |
//!
//! Readers convert everything else to one of these.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

pub const TEXT: DataType = DataType::Utf8View;
pub const BLOB: DataType = DataType::BinaryView;
pub const HUGEINT: DataType = DataType::Decimal128(38, 0);
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// A column of a table or a result.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
}

impl Column {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type }
    }
}

/// The direction of one sort key. The default is ascending, with NULLs last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub descending: bool,
    pub nulls_first: bool,
}

pub fn timestamp_tz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub fn decimal(precision: u8, scale: i8) -> DataType {
    if precision <= 18 { DataType::Decimal64(precision, scale) } else { DataType::Decimal128(precision, scale) }
}

/// The precision and scale of a DECIMAL.
pub fn decimal_digits(data_type: &DataType) -> Option<(u8, i8)> {
    match data_type {
        DataType::Decimal64(precision, scale) | DataType::Decimal128(precision, scale) => Some((*precision, *scale)),
        _ => None,
    }
}

pub fn list(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(item, true)))
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let entry = DataType::Struct(vec![Field::new("key", key, false), Field::new("value", value, true)].into());
    DataType::Map(Arc::new(Field::new("entries", entry, false)), false)
}

/// The type of a list's items. Any other type has only NULLs.
pub fn item_type(list: &DataType) -> DataType {
    if let DataType::List(item) = list { item.data_type().clone() } else { DataType::Null }
}

/// A struct's fields. Any other type has none.
pub fn fields(data_type: &DataType) -> Fields {
    if let DataType::Struct(fields) = data_type { fields.clone() } else { Fields::empty() }
}

/// Whether a struct is a row such as `(1, 2)`, whose fields go by position.
pub fn is_tuple(fields: &Fields) -> bool {
    fields.iter().all(|field| field.name().is_empty())
}

/// Where the field of this name is, in this case or else in any.
pub fn position_of(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

/// The types that have neither parameters nor parts.
pub fn simple() -> impl Iterator<Item = DataType> {
    use DataType::*;
    let numbers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    let times = [Date32, TIME, TIMESTAMP, Timestamp(TimeUnit::Nanosecond, None), timestamp_tz(), INTERVAL];
    numbers.into_iter().chain(times).chain([Null, Boolean, TEXT, BLOB])
}

/// Whether this is one of the types above, as one from outside the engine need not be.
pub fn is_sql(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => is_sql(item.data_type()) && *data_type == list(item.data_type().clone()),
        DataType::Struct(fields) => fields.iter().all(|field| is_sql(field.data_type())),
        DataType::Map(entries, _) => is_sql(entries.data_type()),
        &(DataType::Decimal64(digits, scale) | DataType::Decimal128(digits, scale)) => {
            scale >= 0 && *data_type == decimal(digits, scale)
        }
        _ => simple().any(|known| known == *data_type),
    }
}

/// The type's name in SQL, as DuckDB spells it.
pub fn name(data_type: &DataType) -> String {
    use DataType::*;
    let plain = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8View | Dictionary(..) => "VARCHAR",
        BinaryView => "BLOB",
        Date32 => "DATE",
        Time64(_) => "TIME",
        Interval(_) => "INTERVAL",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP_NS",
        Timestamp(..) => "TIMESTAMP",
        Decimal64(precision, scale) | Decimal128(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        List(item) => return format!("{}[]", name(item.data_type())),
        Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|f| format!("{} {}", f.name(), name(f.data_type()))).collect();
            return format!("STRUCT({})", fields.join(", "));
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                return format!("MAP({}, {})", name(pair[0].data_type()), name(pair[1].data_type()));
            }
            _ => "MAP",
        },
        other => return other.to_string(),
    };
    plain.into()
}
