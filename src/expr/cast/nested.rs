//! Casts to lists, structs and maps, from their like or from text.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use crate::data::Value;
use crate::data::json::parts;
use crate::data::types::{self, TEXT, fields, is_tuple, position_of};
use crate::error::Result;
use crate::expr::parse::{self, Item};

pub type Convert = fn(&ArrayRef, &DataType, bool) -> Result<ArrayRef>;

/// For each field of `to`, the one of `from` that fills it, if the two structs have any in common.
pub fn sources(from: &Fields, to: &Fields) -> Option<Vec<Option<usize>>> {
    if is_tuple(from) || is_tuple(to) {
        return (from.len() == to.len()).then(|| (0..to.len()).map(Some).collect());
    }
    let sources: Vec<_> = to.iter().map(|field| position_of(from, field.name())).collect();
    sources.iter().any(Option::is_some).then_some(sources)
}

/// `parts` converts what is inside, of whatever type.
pub fn convert(column: &ArrayRef, to: &DataType, or_null: bool, parts: Convert) -> Result<ArrayRef> {
    if let Some(texts) = column.as_string_view_opt() {
        let values: Vec<_> =
            texts.iter().map(|text| text.and_then(|text| split(text, to)).unwrap_or(Value::Null)).collect();
        let split = Value::column(&Vec::from_iter(&values), &of_text(to))?;
        return parts(&split, to, or_null);
    }
    let nulls = column.nulls().cloned();
    // Items outside a slice belong to no row, and must not fail the cast.
    let used = |offsets: &OffsetBuffer<i32>, items: &dyn Array| {
        let (start, end) = (offsets[0] as usize, offsets[column.len()] as usize);
        (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(start, end - start))
    };
    Ok(match to {
        DataType::List(item) => {
            let (offsets, items) = used(column.as_list().offsets(), column.as_list::<i32>().values());
            Arc::new(ListArray::try_new(item.clone(), offsets, parts(&items, item.data_type(), or_null)?, nulls)?)
        }
        DataType::Map(entry, sorted) if let Some(from) = column.as_struct_opt() => {
            let (to, width, rows) = (fields(entry.data_type()), from.num_columns(), column.len());
            let values = from
                .columns()
                .iter()
                .map(|field| parts(field, to[1].data_type(), or_null))
                .collect::<Result<Vec<_>>>()?;
            let places: Vec<_> = (0..rows).flat_map(|row| (0..width).map(move |field| (field, row))).collect();
            let values = arrow::compute::interleave(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?;
            let names = StringViewArray::from_iter_values(places.iter().map(|place| from.fields()[place.0].name()));
            let keys = parts(&(Arc::new(names) as ArrayRef), to[0].data_type(), false)?;
            let (offsets, entries) =
                (OffsetBuffer::from_lengths(vec![width; rows]), StructArray::try_new(to, vec![keys, values], None)?);
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        DataType::Map(entry, sorted) => {
            let (offsets, entries) = used(column.as_map().offsets(), column.as_map().entries());
            let (from, to) = (entries.as_struct(), fields(entry.data_type()));
            let keys = parts(from.column(0), to[0].data_type(), false)?;
            let values = parts(from.column(1), to[1].data_type(), or_null)?;
            let entries = StructArray::try_new(to, vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        _ => {
            let (from, to) = (column.as_struct(), fields(to));
            let sources = sources(from.fields(), &to).unwrap_or_default();
            let columns = sources.into_iter().zip(&to).map(|(source, field)| match source {
                Some(at) => parts(from.column(at), field.data_type(), or_null),
                None => Ok(new_null_array(field.data_type(), column.len())),
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(to, columns, nulls, column.len())?)
        }
    })
}

/// The nested type with text for everything inside it.
fn of_text(nested: &DataType) -> DataType {
    match nested {
        DataType::List(_) => types::list(TEXT),
        DataType::Map(entry, sorted) => {
            DataType::Map(Arc::new(Field::new(entry.name(), of_text(entry.data_type()), false)), *sorted)
        }
        _ => DataType::Struct(fields(nested).iter().map(|field| (**field).clone().with_data_type(TEXT)).collect()),
    }
}

/// The text as a value of the type [`of_text`].
fn split(text: &str, to: &DataType) -> Option<Value> {
    let value = |item: Item| item.map_or(Value::Null, Value::Text);
    Some(Value::Nested(match to {
        DataType::List(item)
            if types::is_json(item.data_type())
                && let Some(items) = json_items(text) =>
        {
            items
        }
        DataType::List(_) => parse::items(text, '[', ']')?.into_iter().map(value).collect(),
        DataType::Map(..) => {
            let entries = parse::entries(text, '=').or_else(|| parse::entries(text, ':'))?;
            entries.into_iter().map(|(key, item)| Value::Nested(vec![Value::Text(key), value(item)])).collect()
        }
        _ => {
            let fields = fields(to);
            if let Some(items) = parse::items(text, '(', ')').filter(|items| items.len() == fields.len()) {
                return Some(Value::Nested(items.into_iter().map(value).collect()));
            }
            let mut values = vec![Value::Null; fields.len()];
            for (name, item) in parse::entries(text, ':')? {
                values[position_of(&fields, &name)?] = value(item);
            }
            values
        }
    }))
}

fn json_items(array: &str) -> Option<Vec<Value>> {
    let mut items = Vec::new();
    let value = |item: &str| if item == "null" { Value::Null } else { Value::Text(item.into()) };
    parts::items(array, &mut |item| items.push(value(item))).ok().map(|()| items)
}
