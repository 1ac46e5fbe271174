//! The names of types.

use std::any::TypeId;

use arrow::datatypes::{DataType, Field, TimeUnit};
use sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};
use sqlparser::dialect::{Dialect, DuckDbDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::data::types::{self, BLOB, HUGEINT, INTERVAL, TEXT, TIME, TIMESTAMP};
use crate::error::{Error, Result};

const NANOSECONDS: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// DuckDB's, with `MAP(key, value)`, which `sqlparser` leaves out of that.
#[derive(Debug)]
struct TypeGrammar;

impl Dialect for TypeGrammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_map_typedef_with_parentheses(&self) -> bool {
        true
    }
}

/// A type that is named in a text, as in the option `types = {'id': 'BIGINT'}`.
pub fn parse(name: &str) -> Result<DataType> {
    const MOST_BRACKETS: usize = 500;
    let unknown = || Error::invalid(format!("'{name}' is not a type"));
    let parser = Parser::new(&TypeGrammar).try_with_sql(name).ok();
    let mut parser = parser.filter(|_| name.matches(['[', '(', '<']).count() <= MOST_BRACKETS).ok_or_else(unknown)?;
    bind(&parser.parse_data_type().ok().filter(|_| parser.peek_token() == Token::EOF).ok_or_else(unknown)?)
}

pub fn bind(written: &ast::DataType) -> Result<DataType> {
    use ast::DataType as Sql;
    let refusal = || Error::unsupported(format!("the type {written}"));
    Ok(match written {
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => match *digits {
            ExactNumberInfo::None => types::decimal(18, 3),
            ExactNumberInfo::Precision(precision) => decimal(precision, 0)?,
            ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale)?,
        },
        Sql::Float(ExactNumberInfo::Precision(bits)) => {
            if *bits <= 24 {
                DataType::Float32
            } else {
                DataType::Float64
            }
        }
        // As in DuckDB, a length limits nothing.
        Sql::Varchar(_)
        | Sql::Char(_)
        | Sql::Character(_)
        | Sql::CharacterVarying(_)
        | Sql::CharVarying(_)
        | Sql::Nvarchar(_) => TEXT,
        Sql::Timestamp(digits @ (None | Some(0..=9)), zone) => {
            match (digits.unwrap_or(6), matches!(zone, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)) {
                (..=6, true) => TIMESTAMP,
                (_, true) => NANOSECONDS,
                (..=6, false) => types::timestamp_tz(),
                (_, false) => types::timestamp_tz_ns(),
            }
        }
        Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
        Sql::Array(ArrayElemTypeDef::SquareBracket(item, None) | ArrayElemTypeDef::Qualified(item, None)) => {
            types::list(bind(item)?)
        }
        Sql::Struct(members, _) => {
            let member = |member: &ast::StructField| {
                let name = member.field_name.as_ref().ok_or_else(refusal)?;
                Ok(Field::new(&name.value, bind(&member.field_type)?, true))
            };
            DataType::Struct(members.iter().map(member).collect::<Result<_>>()?)
        }
        Sql::Map(key, value, _) => types::map(bind(key)?, bind(value)?),
        _ => match written.to_string().to_ascii_uppercase().as_str() {
            "BOOLEAN" | "BOOL" | "LOGICAL" => DataType::Boolean,
            "TINYINT" | "INT1" => DataType::Int8,
            "SMALLINT" | "INT2" | "INT16" | "SHORT" => DataType::Int16,
            "INTEGER" | "INT" | "INT4" | "INT32" | "SIGNED" => DataType::Int32,
            "BIGINT" | "INT8" | "INT64" | "LONG" => DataType::Int64,
            "HUGEINT" | "INT128" => HUGEINT,
            "UTINYINT" | "UINT8" => DataType::UInt8,
            "USMALLINT" | "UINT16" => DataType::UInt16,
            "UINTEGER" | "UINT32" => DataType::UInt32,
            "UBIGINT" | "UINT64" => DataType::UInt64,
            "FLOAT" | "FLOAT4" | "REAL" => DataType::Float32,
            "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" => DataType::Float64,
            "TEXT" | "STRING" | "BPCHAR" | "UUID" => TEXT,
            "JSON" => types::json(),
            "BLOB" | "BYTEA" | "BINARY" | "VARBINARY" => BLOB,
            "DATE" => DataType::Date32,
            "DATETIME" | "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_US" => TIMESTAMP,
            "TIMESTAMP_NS" => NANOSECONDS,
            "TIMESTAMPTZ_NS" => types::timestamp_tz_ns(),
            "INTERVAL" => INTERVAL,
            _ => return Err(refusal()),
        },
    })
}

/// The unit that a cast to this type rounds to, if that is coarser than the TIMESTAMP that holds the result.
pub fn coarse_unit(written: &ast::DataType) -> Option<TimeUnit> {
    match written {
        ast::DataType::Timestamp(Some(digits), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => match digits {
            0 => Some(TimeUnit::Second),
            1..=3 => Some(TimeUnit::Millisecond),
            _ => None,
        },
        ast::DataType::Custom(name, _) => match name.to_string().to_ascii_uppercase().as_str() {
            "TIMESTAMP_S" => Some(TimeUnit::Second),
            "TIMESTAMP_MS" => Some(TimeUnit::Millisecond),
            _ => None,
        },
        _ => None,
    }
}

fn decimal(precision: u64, scale: i64) -> Result<DataType> {
    if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return Err(Error::invalid(format!("there is no DECIMAL({precision},{scale})"))
            .with_hint("the precision is from 1 to 38, and the scale from 0 to the precision"));
    }
    Ok(types::decimal(precision as u8, scale as i8))
}
