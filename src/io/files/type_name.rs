//! The names of types, as options such as `types = {'id': 'BIGINT'}` give them.

use arrow::datatypes::{DataType, TimeUnit};

use crate::data::types;

pub fn parse(name: &str) -> Option<DataType> {
    use DataType::*;
    let name = name.trim().to_ascii_uppercase();
    let item = name.trim_end_matches("[]");
    let (word, numbers) = item.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((item, ""));
    let item_type = match word.trim() {
        "BOOLEAN" | "BOOL" | "LOGICAL" => Boolean,
        "TINYINT" | "INT1" => Int8,
        "SMALLINT" | "INT2" | "INT16" | "SHORT" => Int16,
        "INTEGER" | "INT" | "INT4" | "INT32" | "SIGNED" => Int32,
        "BIGINT" | "INT8" | "INT64" | "LONG" => Int64,
        "HUGEINT" | "INT128" => types::HUGEINT,
        "UTINYINT" | "UINT8" => UInt8,
        "USMALLINT" | "UINT16" => UInt16,
        "UINTEGER" | "UINT32" => UInt32,
        "UBIGINT" | "UINT64" => UInt64,
        "FLOAT" | "REAL" | "FLOAT4" => Float32,
        "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" => Float64,
        "DECIMAL" | "NUMERIC" | "DEC" if numbers.is_empty() => types::decimal(18, 3),
        "DECIMAL" | "NUMERIC" | "DEC" => {
            let (precision, scale) = numbers.split_once(',').unwrap_or((numbers, "0"));
            let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision).then(|| types::decimal(precision, scale as i8))?
        }
        "VARCHAR" | "TEXT" | "STRING" | "CHAR" | "BPCHAR" | "JSON" | "UUID" => types::TEXT,
        "BLOB" | "BYTEA" | "BINARY" | "VARBINARY" => types::BLOB,
        "DATE" => Date32,
        "TIME" => types::TIME,
        "TIMESTAMP" | "DATETIME" => types::TIMESTAMP,
        "TIMESTAMP_NS" => Timestamp(TimeUnit::Nanosecond, None),
        "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" => types::timestamp_tz(),
        "INTERVAL" => types::INTERVAL,
        _ => return None,
    };
    let depth = (name.len() - item.len()) / 2;
    (depth <= 32).then(|| (0..depth).fold(item_type, |item, _| types::list(item)))
}
