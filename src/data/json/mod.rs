//! Columns of the type JSON.
//!
//! Arrow has no type for it, and the engine's types are Arrow's. So a JSON column is a struct of one marked
//! text field. Whatever only moves rows treats it as any struct, also inside lists, and it becomes text
//! where it leaves the engine. The text need not be valid, since a Parquet file can say anything.

pub mod parts;
pub mod window;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StructArray};
use arrow::datatypes::DataType;

use super::types::{JsonKind, json_kind};

/// Documents as a column of type `to`, which is JSON. For any other type they stay text.
pub fn wrap(documents: StringViewArray, to: &DataType) -> ArrayRef {
    match to {
        DataType::Struct(fields) if json_kind(to).is_some() => {
            let nulls = documents.nulls().cloned();
            Arc::new(StructArray::new(fields.clone(), vec![Arc::new(documents)], nulls))
        }
        _ => Arc::new(documents),
    }
}

/// The documents of a JSON column. Which rows are NULL only the column itself says.
pub fn documents(column: &dyn Array) -> Option<&StringViewArray> {
    json_kind(column.data_type()).map(|_| column.as_struct().column(0).as_string_view())
}

/// The reverse of [`wrap`]. A column of any other type stays as it is.
pub fn unwrap(column: &ArrayRef) -> ArrayRef {
    match (documents(column), column.nulls()) {
        (None, _) => column.clone(),
        (Some(documents), nulls) if documents.nulls() == nulls => Arc::new(documents.clone()),
        (Some(documents), None) => Arc::new(documents.clone()),
        (Some(documents), Some(nulls)) => {
            arrow::compute::nullif(documents, &(!nulls.inner()).into()).expect("a struct's field has its length")
        }
    }
}

/// A JSON column as VARCHAR.
pub fn to_text(column: &ArrayRef) -> ArrayRef {
    let documents = unwrap(column);
    if json_kind(column.data_type()) != Some(JsonKind::Mixed) {
        return documents;
    }
    Arc::new(documents.as_string_view().iter().map(|json| json.map(parts::text)).collect::<StringViewArray>())
}
