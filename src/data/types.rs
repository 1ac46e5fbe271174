//! SQL's types, as the subset of Arrow's that columns have inside the engine.
//!
//! | SQL | Arrow |
//! |---|---|
//! | BOOLEAN, integers, FLOAT, DOUBLE | `Boolean`, `Int8`…`UInt64`, `Float32`, `Float64` |
//! | DECIMAL | `Decimal64` up to 18 digits, then `Decimal128`; HUGEINT is DECIMAL(38, 0) |
//! | VARCHAR, BLOB | `Utf8View`, `BinaryView` |
//! | DATE, TIME, INTERVAL | `Date32`, `Time64` in microseconds, `Interval(MonthDayNano)` |
//! | TIMESTAMP, TIMESTAMP_NS | `Timestamp` with no zone. A coarser unit is only a step of a cast that rounds |
//! | TIMESTAMPTZ, TIMESTAMPTZ_NS | `Timestamp` in UTC. Another zone only tells a kernel or a writer which clocks to use |
//! | JSON | A marked `Struct` of one `Utf8View`: see [`json`](super::json) |
//! | lists, structs, maps | `List`, `Struct`, `Map` of these types |
//! | an untyped NULL | `Null` |
//!
//! Readers convert everything else to one of these.

use std::sync::{Arc, LazyLock};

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

/// What Arrow's types call UTC.
pub const UTC: &str = "+00:00";

pub fn timestamp_tz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

pub fn timestamp_tz_ns() -> DataType {
    DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into()))
}

/// The type with this zone for each timestamp, at any depth, that has one.
pub fn in_zone(data_type: &DataType, zone: &str) -> DataType {
    map_leaves(data_type, &|leaf| match leaf {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        _ => leaf.clone(),
    })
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

/// How JSON reads where text is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonKind {
    /// As it is written.
    Plain,
    /// A string has no quotes. A file's column of mixed kinds is such, so that it serves as a column of text too.
    Mixed,
}

/// The metadata that no field of a user's has, since readers make their fields anew.
const JSON_MARK: &str = "mrsql.json";

fn marked_json(name: &str) -> DataType {
    DataType::Struct(vec![Field::new(name, TEXT, true).with_metadata([(JSON_MARK, "")])].into())
}

pub fn json() -> DataType {
    static JSON: LazyLock<DataType> = LazyLock::new(|| marked_json("json"));
    JSON.clone()
}

pub fn mixed_json() -> DataType {
    marked_json("mixed")
}

pub fn json_kind(data_type: &DataType) -> Option<JsonKind> {
    let DataType::Struct(fields) = data_type else { return None };
    let field = fields.first().filter(|field| field.metadata().contains_key(JSON_MARK))?;
    Some(if field.name() == "mixed" { JsonKind::Mixed } else { JsonKind::Plain })
}

pub fn is_json(data_type: &DataType) -> bool {
    json_kind(data_type).is_some()
}

pub fn is_struct(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_)) && !is_json(data_type)
}

/// Whether it is a list, a struct or a map.
pub fn is_nested(data_type: &DataType) -> bool {
    data_type.is_nested() && !is_json(data_type)
}

/// The type with what `replace` gives in place of each type, at any depth, that is not nested.
pub fn map_leaves(data_type: &DataType, replace: &dyn Fn(&DataType) -> DataType) -> DataType {
    let inner =
        |field: &Arc<Field>| Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), replace)));
    match data_type {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) if !is_json(data_type) => DataType::Struct(fields.iter().map(inner).collect()),
        leaf => replace(leaf),
    }
}

/// The type with VARCHAR for JSON, as code outside the engine is given it.
pub fn without_json(data_type: &DataType) -> DataType {
    map_leaves(data_type, &|leaf| if is_json(leaf) { TEXT } else { leaf.clone() })
}

/// The type of a list's items. Any other type has only NULLs.
pub fn item_type(list: &DataType) -> DataType {
    if let DataType::List(item) = list { item.data_type().clone() } else { DataType::Null }
}

/// A struct's fields. Any other type has none.
pub fn fields(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) if !is_json(data_type) => fields.clone(),
        _ => Fields::empty(),
    }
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
    let nanoseconds = Timestamp(TimeUnit::Nanosecond, None);
    let times = [Date32, TIME, TIMESTAMP, nanoseconds, timestamp_tz(), timestamp_tz_ns(), INTERVAL];
    numbers.into_iter().chain(times).chain([Null, Boolean, TEXT, BLOB, json()])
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
        _ if is_json(data_type) => "JSON",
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
        Timestamp(TimeUnit::Nanosecond, Some(_)) => "TIMESTAMPTZ_NS",
        Timestamp(TimeUnit::Second, None) => "TIMESTAMP_S",
        Timestamp(TimeUnit::Millisecond, None) => "TIMESTAMP_MS",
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
