//! Arrow's arrays as other programs have them, to and from the engine's types. No value changes on the way.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, SchemaRef, TimeUnit};

use super::types::{self, BLOB, INTERVAL, TEXT, TIME, TIMESTAMP};
use super::views::ViewBuilder;
use super::{Batch, Column, json, plain};
use crate::error::{Error, Result};

/// Which of Arrow's types a result has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArrowTypes {
    /// The engine's own, with no copy: `Utf8View`, `BinaryView`, and `Decimal64` for up to 18 digits.
    #[default]
    Views,
    /// Those that every library computes on: `Utf8`, `Binary` and `Decimal128`.
    Classic,
}

/// The engine's columns for a schema.
pub fn columns(schema: &Schema) -> Result<Vec<Column>> {
    let column = |field: &Arc<Field>| {
        let data_type = sql_type(field.data_type()).map_err(|it| it.within(format!("column \"{}\"", field.name())))?;
        Ok(Column::new(field.name(), data_type))
    };
    schema.fields().iter().map(column).collect()
}

/// The engine's type that holds every value of this one.
pub fn sql_type(foreign: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match foreign {
        Null | Boolean | Float32 | Float64 => foreign.clone(),
        _ if foreign.is_integer() => foreign.clone(),
        Float16 => Float32,
        Utf8 | LargeUtf8 | Utf8View => TEXT,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => BLOB,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(TimeUnit::Nanosecond, None) => foreign.clone(),
        Timestamp(TimeUnit::Nanosecond, Some(_)) => types::timestamp_tz_ns(),
        Timestamp(_, None) => TIMESTAMP,
        Timestamp(_, Some(_)) => types::timestamp_tz(),
        Duration(_) | Interval(_) => INTERVAL,
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale))
            if (1..=38).contains(&digits) && (0..=digits as i8).contains(&scale) =>
        {
            types::decimal(digits, scale)
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            types::list(sql_type(item.data_type())?)
        }
        Struct(fields) if !fields.is_empty() => {
            let field = |field: &Arc<Field>| Ok(Field::new(field.name(), sql_type(field.data_type())?, true));
            Struct(fields.iter().map(field).collect::<Result<_>>()?)
        }
        Map(entries, _) if let [key, value] = &types::fields(entries.data_type())[..] => {
            types::map(sql_type(key.data_type())?, sql_type(value.data_type())?)
        }
        Dictionary(_, values) => sql_type(values)?,
        RunEndEncoded(_, values) => sql_type(values.data_type())?,
        _ => {
            return Err(
                Error::unsupported(format!("the Arrow type {foreign}")).with_hint("cast the column, or leave it out")
            );
        }
    })
}

/// The array in its [`sql_type`]. Text may come coded.
pub fn import(column: &ArrayRef) -> Result<ArrayRef> {
    let to = sql_type(column.data_type())?;
    let inner = |column: &ArrayRef| import(column).map(|column| plain(&column));
    let nulls = || column.nulls().cloned();
    Ok(match (column.data_type(), &to) {
        (from, _) if *from == to && !from.is_nested() => column.clone(),
        (DataType::Utf8, _) => texts(column.as_string::<i32>())?,
        (DataType::LargeUtf8, _) => texts(column.as_string::<i64>())?,
        (DataType::Dictionary(..), _) => dictionary(column.as_any_dictionary(), &to)?,
        (DataType::RunEndEncoded(_, values), _) => import(&cast(column, values.data_type())?)?,
        (DataType::List(_), DataType::List(item)) => {
            let lists = column.as_list::<i32>();
            let (offsets, items) = used(lists.offsets(), lists.values());
            Arc::new(ListArray::try_new(item.clone(), offsets, inner(&items)?, nulls())?)
        }
        (
            DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _),
            _,
        ) => {
            // A slice would bring all of its parent's items.
            let own = arrow::compute::take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?;
            import(&cast(&own, &DataType::List(item.clone()))?)?
        }
        (_, DataType::Struct(fields)) => {
            let columns = column.as_struct().columns().iter().map(inner).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls())?)
        }
        (_, DataType::Map(entry, _)) => {
            let (offsets, entries) = used(column.as_map().offsets(), column.as_map().entries());
            let sides = entries.as_struct().columns().iter().map(inner).collect::<Result<_>>()?;
            let entries = StructArray::try_new(types::fields(entry.data_type()), sides, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls(), false)?)
        }
        // The ticks count from 1970 in UTC, whatever the zone.
        (DataType::Timestamp(from, _), DataType::Timestamp(unit, _)) => {
            let factor = 1000i64.pow(*unit as u32 - *from as u32);
            let ticks = cast(column, &DataType::Int64)?;
            let scaled = arrow::compute::kernels::numeric::mul(&ticks, &Int64Array::new_scalar(factor))?;
            make_array(scaled.to_data().into_builder().data_type(to).build()?)
        }
        (DataType::Duration(unit), _) => durations(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>(), *unit)?,
        (DataType::Time64(_) | DataType::Date64, _) => {
            let coarser = cast(column, &to)?;
            if *cast(&coarser, column.data_type())? != **column {
                return Err(Error::data(format!(
                    "a value of type {} is finer than a {}",
                    column.data_type(),
                    types::name(&to)
                )));
            }
            coarser
        }
        _ => cast(column, &to)?,
    })
}

fn cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Only the items that belong to some row.
fn used(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(start, end - start))
}

/// Views of the same bytes.
fn texts<O: OffsetSizeTrait>(column: &GenericStringArray<O>) -> Result<ArrayRef> {
    let offsets = column.value_offsets();
    let (first, end) = (offsets[0].as_usize(), offsets[column.len()].as_usize());
    if end - first > u32::MAX as usize {
        return Ok(Arc::new(column.iter().collect::<StringViewArray>()));
    }
    let spans =
        offsets.windows(2).map(|pair| ((pair[0].as_usize() - first) as u32, (pair[1] - pair[0]).as_usize() as u32));
    let mut views = ViewBuilder::new(true, column.len());
    views.share(&column.values().slice(first), spans);
    views.finish(column.nulls().cloned()).ok_or_else(|| Error::data("a text is not UTF-8"))
}

fn dictionary(coded: &dyn AnyDictionaryArray, to: &DataType) -> Result<ArrayRef> {
    let (keys, values) = (coded.keys(), coded.values());
    if *to != TEXT || values.is_empty() || values.len() > keys.len() || values.null_count() > 0 {
        return import(&arrow::compute::take(values, keys, None)?);
    }
    let keys = cast(&make_array(keys.to_data()), &DataType::Int32)?;
    // Even a NULL row's key must be in range.
    let keys = keys.as_primitive::<Int32Type>();
    let keys = Int32Array::new(keys.iter().map(|key| key.unwrap_or(0)).collect(), keys.nulls().cloned());
    Ok(Arc::new(DictionaryArray::try_new(keys, plain(&import(values)?))?))
}

/// Whole days are split off, since an interval's nanoseconds reach only 292 years.
fn durations(counts: &Int64Array, unit: TimeUnit) -> Result<ArrayRef> {
    let tick_nanos = 1000i64.pow(TimeUnit::Nanosecond as u32 - unit as u32);
    let day_ticks = 86_400_000_000_000 / tick_nanos;
    let spans: IntervalMonthDayNanoArray = counts.try_unary(|count| {
        let days =
            i32::try_from(count / day_ticks).map_err(|_| Error::data("a duration is out of range for INTERVAL"))?;
        Ok::<_, Error>(arrow::datatypes::IntervalMonthDayNano::new(0, days, count % day_ticks * tick_nanos))
    })?;
    Ok(Arc::new(spans))
}

/// How many rows of `batch` make a batch of the engine's.
pub fn batch_rows(batch: &RecordBatch, most_rows: usize, most_bytes: usize) -> usize {
    let bytes: usize = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum();
    (most_bytes / (bytes / batch.num_rows().max(1) + 16 * batch.num_columns()).max(1)).clamp(1, most_rows)
}

/// A result's schema, in which JSON is text.
pub fn schema(columns: &[Column], arrow_types: ArrowTypes) -> SchemaRef {
    let field = |column: &Column| Field::new(&column.name, exported_type(&column.data_type, arrow_types), true);
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

pub fn exported_type(data_type: &DataType, arrow_types: ArrowTypes) -> DataType {
    types::map_leaves(&types::without_json(data_type), &|leaf| match leaf {
        _ if arrow_types == ArrowTypes::Views => leaf.clone(),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        &DataType::Decimal64(digits, scale) => DataType::Decimal128(digits, scale),
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("UTC".into())),
        _ => leaf.clone(),
    })
}

/// The batch under its [`schema`].
pub fn export(batch: &Batch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        batch.columns.iter().zip(schema.fields()).map(|(column, field)| export_column(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)
        .map_err(Error::internal)
}

/// The column in its [`exported_type`].
pub fn export_column(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (column, nulls) = (plain(column), column.nulls().cloned());
    Ok(match to {
        _ if column.data_type() == to => column,
        _ if types::is_json(column.data_type()) => export_column(&json::to_text(&column), to)?,
        DataType::List(item) => {
            let (offsets, items) = used(column.as_list().offsets(), column.as_list::<i32>().values());
            Arc::new(ListArray::try_new(item.clone(), offsets, export_column(&items, item.data_type())?, nulls)?)
        }
        DataType::Map(entry, sorted) => {
            let (offsets, entries) = used(column.as_map().offsets(), column.as_map().entries());
            let entries = export_column(&entries, entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        DataType::Struct(fields) => {
            let members = column.as_struct().columns().iter().zip(fields);
            let members =
                members.map(|(member, field)| export_column(member, field.data_type())).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, nulls, column.len())?)
        }
        DataType::Utf8 if let Some(views) = column.as_string_view_opt() => Arc::new(contiguous(views)?),
        DataType::Timestamp(..) => make_array(column.to_data().into_builder().data_type(to.clone()).build()?),
        _ => cast(&column, to)?,
    })
}

/// The texts one after another. Arrow's own cast takes several times as long over short ones.
fn contiguous(texts: &StringViewArray) -> Result<StringArray> {
    const INLINE_BYTES: usize = 12;
    let total: usize = texts.views().iter().map(|&view| view as u32 as usize).sum();
    if total > i32::MAX as usize {
        return Err(Error::data("more than 2 GiB of text in one batch do not fit Arrow's type Utf8"));
    }
    let (mut bytes, mut offsets) =
        (Vec::<u8>::with_capacity(total + INLINE_BYTES), Vec::with_capacity(texts.len() + 1));
    offsets.push(0);
    offsets.extend(texts.views().iter().map(|&view| {
        let (length, start) = (view as u32 as usize, bytes.len());
        if length <= INLINE_BYTES {
            // A copy of a fixed size needs no call.
            bytes.extend_from_slice(&view.to_le_bytes()[4..]);
            bytes.truncate(start + length);
        } else {
            let (buffer, offset) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
            bytes.extend_from_slice(&texts.data_buffers()[buffer][offset..offset + length]);
        }
        (start + length) as i32
    }));
    // SAFETY: the offsets rise from 0 to the length of `bytes`, and between any two is the text of one view, which is UTF-8.
    Ok(unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), bytes.into(), texts.nulls().cloned())
    })
}
