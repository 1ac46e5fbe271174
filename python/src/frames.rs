//! Batches as data frames can take them: with durations for intervals, wide decimals, and distinct names.

use std::collections::HashSet;
use std::sync::Arc;

use mrsql::arrow::array::{
    Array, ArrayRef, AsArray, DurationMicrosecondArray, ListArray, MapArray, RecordBatch, StructArray,
};
use mrsql::arrow::datatypes::{DataType, Field, Fields, IntervalMonthDayNanoType, Schema};
use mrsql::{Error, ErrorKind, Result};

use crate::tuples::micros;

pub fn adapt(batch: &RecordBatch) -> Result<RecordBatch> {
    let (fields, columns) = members(batch.schema_ref().fields(), batch.columns())?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// Names that repeat are numbered, as SQL does for a subquery: `a`, `a_1`, `a_2`.
fn members(fields: &Fields, columns: &[ArrayRef]) -> Result<(Fields, Vec<ArrayRef>)> {
    let columns = columns.iter().map(adapt_column).collect::<Result<Vec<_>>>()?;
    let mut taken = HashSet::new();
    let fields = fields.iter().zip(&columns).map(|(field, column)| {
        let mut names =
            std::iter::once(field.name().clone()).chain((1..).map(|count| format!("{}_{count}", field.name())));
        retyped(field, column).with_name(names.find(|name| taken.insert(name.clone())).unwrap_or_default())
    });
    Ok((fields.collect(), columns))
}

fn retyped(field: &Field, column: &ArrayRef) -> Field {
    field.clone().with_data_type(column.data_type().clone())
}

fn adapt_column(column: &ArrayRef) -> Result<ArrayRef> {
    let nulls = column.nulls().cloned();
    Ok(match column.data_type() {
        DataType::Interval(_) => {
            let too_long = |_| Error::new(ErrorKind::Data, "an INTERVAL is too long for a duration");
            let spans = column.as_primitive::<IntervalMonthDayNanoType>();
            let durations: DurationMicrosecondArray =
                spans.try_unary(|span| i64::try_from(micros(span)).map_err(too_long))?;
            Arc::new(durations)
        }
        // Polars 2.0 would read these as 128 bits each, with no error.
        &DataType::Decimal64(digits, scale) => {
            mrsql::arrow::compute::cast(column, &DataType::Decimal128(digits, scale))?
        }
        DataType::List(item) => {
            let (lists, items) = (column.as_list::<i32>(), adapt_column(column.as_list::<i32>().values())?);
            Arc::new(ListArray::try_new(retyped(item, &items).into(), lists.offsets().clone(), items, nulls)?)
        }
        DataType::Struct(fields) => {
            let (fields, columns) = members(fields, column.as_struct().columns())?;
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls, column.len())?)
        }
        DataType::Map(entry, is_sorted) => {
            let maps = column.as_map();
            let entries = adapt_column(&(Arc::new(maps.entries().clone()) as ArrayRef))?;
            let entry = retyped(entry, &entries).into();
            Arc::new(MapArray::try_new(entry, maps.offsets().clone(), entries.as_struct().clone(), nulls, *is_sorted)?)
        }
        _ => column.clone(),
    })
}
