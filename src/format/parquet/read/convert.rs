//! What a leaf column's physical values mean, as one of the engine's types.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit as Unit, Type};
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use super::text::not_utf8;
use crate::data::json;
use crate::data::types::{self, BLOB, INTERVAL, TEXT, TIME, TIMESTAMP};
use crate::error::{Error, Result, Revision};
use crate::format::parquet::encoding::bits;

/// The Julian day of 1970-01-01.
const JULIAN_EPOCH: i64 = 2_440_588;
const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Debug, Clone)]
pub struct Leaf {
    pub physical: Type,
    /// The bytes of a value, or 0 for a boolean or a byte array.
    pub width: usize,
    pub is_optional: bool,
    pub data_type: DataType,
    pub stored_as: StoredAs,
}

/// How physical values differ from those of the engine's type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StoredAs {
    /// The same numbers or bytes, perhaps at another width.
    Itself,
    /// Counts of a unit that is this many of the engine's.
    Scaled(i64),
    /// In a type that the engine keeps in microseconds.
    Nanoseconds,
    /// Nanoseconds into the day, then the Julian day.
    Int96,
    Float16,
    Uuid,
    /// A DECIMAL of more than 38 digits, with this scale. It is read as text, or as a DECIMAL that must hold it exactly.
    LongDecimal(i8),
}

impl Leaf {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let physical = column.physical_type();
        let width = match physical {
            Type::BOOLEAN | Type::BYTE_ARRAY => 0,
            Type::INT32 | Type::FLOAT => 4,
            Type::INT64 | Type::DOUBLE => 8,
            Type::INT96 => 12,
            Type::FIXED_LEN_BYTE_ARRAY => column.type_length().max(0) as usize,
        };
        let (data_type, stored_as) = meaning(column);
        Self { physical, width, is_optional: column.max_def_level() > 0, data_type, stored_as }
    }

    /// Whether the stored bytes are text.
    pub fn is_text(&self) -> bool {
        (self.data_type == TEXT || types::is_json(&self.data_type)) && self.stored_as == StoredAs::Itself
    }

    /// Takes an array of the physical type: booleans, signed integers, floats, or any kind of binary.
    pub fn convert(&self, values: ArrayRef) -> Result<ArrayRef> {
        if *values.data_type() == self.data_type && !matches!(self.stored_as, StoredAs::Scaled(_)) {
            return Ok(values);
        }
        match (values.data_type(), &self.data_type) {
            (_, DataType::Null) => Ok(new_null_array(&DataType::Null, values.len())),
            (DataType::Utf8View, _) => Ok(json::wrap(values.as_string_view().clone(), &self.data_type)),
            (DataType::Int32, _) => self.convert_int32(values.as_primitive()),
            (DataType::Int64, _) => self.convert_int64(values.as_primitive()),
            (DataType::FixedSizeBinary(1..=8), DataType::Decimal64(..)) => {
                self.relabel(&big_endian::<Int64Type>(values.as_fixed_size_binary(), |number| number as i64))
            }
            (DataType::FixedSizeBinary(1..=16), DataType::Decimal128(..)) => {
                self.relabel(&big_endian::<Decimal128Type>(values.as_fixed_size_binary(), |number| number))
            }
            (DataType::FixedSizeBinary(_), _) => self.convert_bytes(&mut values.as_fixed_size_binary().iter()),
            (DataType::Binary, _) => self.convert_bytes(&mut values.as_binary::<i32>().iter()),
            (DataType::BinaryView, _) => self.convert_bytes(&mut values.as_binary_view().iter()),
            (other, _) => Err(Error::internal(format_args!("a Parquet column of {other}"))),
        }
    }

    fn convert_int32(&self, numbers: &Int32Array) -> Result<ArrayRef> {
        match self.data_type.primitive_width() {
            Some(1) => self.relabel(&numbers.unary::<_, Int8Type>(|number| number as i8)),
            Some(2) => self.relabel(&numbers.unary::<_, Int16Type>(|number| number as i16)),
            Some(4) => self.relabel(numbers),
            _ => self.convert_int64(&numbers.unary(i64::from)),
        }
    }

    fn convert_int64(&self, numbers: &Int64Array) -> Result<ArrayRef> {
        match self.stored_as {
            StoredAs::Scaled(factor) => {
                self.relabel(&numbers.try_unary::<_, Int64Type, _>(|count| {
                    count.checked_mul(factor).ok_or_else(|| self.out_of_range())
                })?)
            }
            StoredAs::Nanoseconds => self.relabel(&numbers.unary::<_, Int64Type>(|nanos| nanos.div_euclid(1000))),
            _ if self.data_type.primitive_width() == Some(16) => {
                self.relabel(&numbers.unary::<_, Decimal128Type>(i128::from))
            }
            _ => self.relabel(numbers),
        }
    }

    fn convert_bytes(&self, values: &mut dyn Iterator<Item = Option<&[u8]>>) -> Result<ArrayRef> {
        /// The values that `convert` gives, unless it refuses one.
        fn each<'a, T, A: FromIterator<Option<T>>>(
            values: &mut dyn Iterator<Item = Option<&'a [u8]>>,
            convert: impl Fn(&'a [u8]) -> Option<T>,
        ) -> Option<A> {
            values.map(|value| value.map_or(Some(None), |bytes| convert(bytes).map(Some))).collect()
        }
        fn shared(array: impl Array + 'static) -> ArrayRef {
            Arc::new(array)
        }
        let converted = match (self.stored_as, &self.data_type) {
            (StoredAs::Int96, _) => each::<_, TimestampMicrosecondArray>(values, int96).map(shared),
            (StoredAs::Uuid, _) => each::<_, StringViewArray>(values, uuid).map(shared),
            (StoredAs::Float16, _) => each::<_, Float32Array>(values, |bytes| {
                Some(<Float16Type as ArrowPrimitiveType>::Native::from_le_bytes(bytes.try_into().ok()?).to_f32())
            })
            .map(shared),
            (StoredAs::LongDecimal(stored_scale), &DataType::Decimal128(_, scale)) => {
                let unit = i256::from_i128(10).checked_pow((stored_scale - scale) as u32);
                let exact = |bytes| {
                    let (number, unit) = (i256::from_be_bytes(widen(bytes)?), unit?);
                    let narrow = (number / unit).to_i128().filter(|narrow| narrow.unsigned_abs() < 10u128.pow(38));
                    narrow.filter(|_| number % unit == i256::ZERO)
                };
                Some(shared(each::<_, Decimal128Array>(values, exact).ok_or_else(|| {
                    Error::data(format!("a value has more digits than {} holds", types::name(&self.data_type)))
                        .with_hint("a statement that prints no rows before its end, such as COPY, reads it as text")
                        .with_revision(Revision::KeepDigits)
                })?))
            }
            (StoredAs::LongDecimal(scale), _) => each::<_, StringViewArray>(values, |bytes| {
                Some(Decimal256Type::format_decimal(
                    i256::from_be_bytes(widen(bytes)?),
                    DECIMAL256_MAX_PRECISION,
                    scale,
                ))
            })
            .map(shared),
            (_, DataType::Decimal64(..)) => {
                each::<_, Int64Array>(values, |bytes| widen(bytes).map(i64::from_be_bytes)).map(shared)
            }
            (_, DataType::Decimal128(..)) => {
                each::<_, Decimal128Array>(values, |bytes| widen(bytes).map(i128::from_be_bytes)).map(shared)
            }
            (_, DataType::Interval(_)) => each::<_, IntervalMonthDayNanoArray>(values, interval).map(shared),
            _ if self.is_text() => {
                return each::<_, StringViewArray>(values, |bytes| str::from_utf8(bytes).ok())
                    .map(|texts| json::wrap(texts, &self.data_type))
                    .ok_or_else(not_utf8);
            }
            _ => Some(shared(values.collect::<BinaryViewArray>())),
        };
        let converted = converted.ok_or_else(|| self.out_of_range())?;
        if *converted.data_type() == self.data_type { Ok(converted) } else { self.relabel(&converted) }
    }

    /// The same bits under the engine's type, which has their width.
    fn relabel(&self, numbers: &dyn Array) -> Result<ArrayRef> {
        let data = numbers.to_data().into_builder().data_type(self.data_type.clone()).build();
        Ok(make_array(data.map_err(damaged)?))
    }

    fn out_of_range(&self) -> Error {
        Error::data(format!("a value is out of range for {}", types::name(&self.data_type)))
    }
}

fn meaning(column: &ColumnDescriptor) -> (DataType, StoredAs) {
    use {ConvertedType::*, StoredAs::*};
    // The crate derives the older annotation from the newer, and checks both against the physical type.
    let data_type = match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Unknown), _) => DataType::Null,
        (Some(LogicalType::Float16), _) => return (DataType::Float32, Float16),
        (Some(LogicalType::Uuid), _) => return (TEXT, Uuid),
        (Some(LogicalType::Time(time)), _) => return (TIME, ticks(&time.unit)),
        (Some(LogicalType::Timestamp(moment)), _) => match (moment.is_adjusted_to_u_t_c, &moment.unit) {
            (false, Unit::NANOS) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            (false, unit) => return (TIMESTAMP, ticks(unit)),
            (true, unit) => return (types::timestamp_tz(), ticks(unit)),
        },
        (_, TIME_MILLIS) => return (TIME, Scaled(1000)),
        (_, TIMESTAMP_MILLIS) => return (TIMESTAMP, Scaled(1000)),
        (_, TIME_MICROS) => TIME,
        (_, TIMESTAMP_MICROS) => TIMESTAMP,
        (_, DECIMAL) if column.type_precision() > 38 => return (TEXT, LongDecimal(column.type_scale().min(127) as i8)),
        (_, DECIMAL) => types::decimal(column.type_precision() as u8, column.type_scale() as i8),
        (_, UTF8 | ENUM) => TEXT,
        (_, JSON) => types::json(),
        (_, DATE) => DataType::Date32,
        (_, ConvertedType::INTERVAL) => self::INTERVAL,
        (_, INT_8) => DataType::Int8,
        (_, INT_16) => DataType::Int16,
        (_, UINT_8) => DataType::UInt8,
        (_, UINT_16) => DataType::UInt16,
        (_, UINT_32) => DataType::UInt32,
        (_, UINT_64) => DataType::UInt64,
        _ => match column.physical_type() {
            Type::BOOLEAN => DataType::Boolean,
            Type::INT32 => DataType::Int32,
            Type::INT64 => DataType::Int64,
            Type::INT96 => return (TIMESTAMP, Int96),
            Type::FLOAT => DataType::Float32,
            Type::DOUBLE => DataType::Float64,
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => BLOB,
        },
    };
    (data_type, Itself)
}

fn ticks(unit: &Unit) -> StoredAs {
    match unit {
        Unit::MILLIS => StoredAs::Scaled(1000),
        Unit::MICROS => StoredAs::Itself,
        Unit::NANOS => StoredAs::Nanoseconds,
    }
}

/// Big-endian signed integers of up to 16 bytes.
fn big_endian<T: ArrowPrimitiveType>(
    values: &FixedSizeBinaryArray,
    narrow: impl Fn(i128) -> T::Native,
) -> PrimitiveArray<T> {
    let (bytes, width) = (values.value_data(), values.value_length() as usize);
    let number =
        |row: usize| narrow(bits::padded(&bytes[row * width..]).swap_bytes().cast_signed() >> (128 - 8 * width));
    PrimitiveArray::new(Vec::from_iter((0..values.len()).map(number)).into(), values.nulls().cloned())
}

/// A big-endian signed integer at another width, if it fits.
pub fn widen<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    let (excess, digits) = bytes.split_at(bytes.len().saturating_sub(N));
    let mut wide = [sign; N];
    wide[N - digits.len()..].copy_from_slice(digits);
    (excess.iter().all(|&byte| byte == sign) && (wide[0] ^ sign) < 0x80).then_some(wide)
}

fn int96(bytes: &[u8]) -> Option<i64> {
    let (nanos, day) = bytes.split_first_chunk()?;
    let days = i64::from(i32::from_le_bytes(day.try_into().ok()?)) - JULIAN_EPOCH;
    // Spark wraps around when it writes the most distant years, and this undoes that.
    Some(days.wrapping_mul(DAY_MICROS).wrapping_add(i64::from_le_bytes(*nanos).div_euclid(1000)))
}

fn interval(bytes: &[u8]) -> Option<IntervalMonthDayNano> {
    let [months, days, millis] = bytemuck::try_pod_read_unaligned::<[u32; 3]>(bytes).ok()?.map(u32::from_le);
    Some(IntervalMonthDayNano::new(months as i32, days as i32, i64::from(millis) * 1_000_000))
}

fn uuid(bytes: &[u8]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
    Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
