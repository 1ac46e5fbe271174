//! A footer as rows, under the names of DuckDB's `parquet_metadata` and its kin.

use std::fmt::Display;

use arrow::datatypes::DataType::{self, Boolean, Int64, UInt64};
use parquet::basic::ConvertedType;
use parquet::schema::types::Type;

use super::{Footer, statistics};
use crate::data::types::{self, BLOB, TEXT};
use crate::data::{Scalar, Value};
use crate::expr::format;

/// The columns of one of the table functions, after the file's name.
pub fn columns(function: &str) -> Vec<(&'static str, DataType)> {
    let of = |names: &'static str, data_type: DataType| {
        names.split(' ').map(|name| (name, data_type.clone())).collect::<Vec<_>>()
    };
    match function {
        "parquet_metadata" => [
            of("row_group_id row_group_num_rows row_group_num_columns row_group_bytes column_id file_offset num_values", Int64),
            of("path_in_schema type stats_min stats_max", TEXT),
            of("stats_null_count stats_distinct_count", Int64),
            of("stats_min_value stats_max_value compression encodings", TEXT),
            of("index_page_offset dictionary_page_offset data_page_offset total_compressed_size total_uncompressed_size", Int64),
            of("bloom_filter_offset bloom_filter_length", Int64),
            of("min_is_exact max_is_exact", Boolean),
            of("row_group_compressed_bytes column_index_offset column_index_length offset_index_offset offset_index_length", Int64),
        ].concat(),
        "parquet_schema" => [
            of("name type type_length repetition_type", TEXT), of("num_children", Int64), of("converted_type", TEXT),
            of("scale precision field_id", Int64), of("logical_type duckdb_type", TEXT), of("column_id", Int64),
        ].concat(),
        "parquet_file_metadata" => [of("created_by", TEXT), of("num_rows num_row_groups format_version", Int64), of("file_size_bytes", UInt64)].concat(),
        _ => of("key value", BLOB),
    }
}

fn number(number: impl Into<Option<i64>>) -> Value {
    number.into().map_or(Value::Null, |number| Value::Integer(number.into()))
}

fn text(text: Option<impl Display>) -> Value {
    text.map_or(Value::Null, |text| Value::Text(text.to_string()))
}

pub fn rows(function: &str, footer: &Footer, file_bytes: u64) -> Vec<Vec<Value>> {
    let (file, groups) = (footer.metadata.file_metadata(), footer.metadata.num_row_groups());
    match function {
        "parquet_metadata" => {
            (0..groups).flat_map(|group| (0..footer.leaves.len()).map(move |leaf| chunk(footer, group, leaf))).collect()
        }
        "parquet_schema" => {
            let (mut rows, mut leaves, mut pending) = (Vec::new(), footer.leaves.iter(), vec![file.schema()]);
            while let Some(node) = pending.pop() {
                let data_type =
                    if node.is_primitive() { leaves.next().map(|leaf| types::name(&leaf.data_type)) } else { None };
                rows.push([element(node), vec![text(data_type), number(rows.len() as i64)]].concat());
                pending.extend(
                    node.is_group().then(|| node.get_fields().iter().rev().map(AsRef::as_ref)).into_iter().flatten(),
                );
            }
            rows
        }
        "parquet_file_metadata" => {
            let counts = [file.num_rows(), groups as i64, file.version().into(), file_bytes as i64];
            vec![[text(file.created_by())].into_iter().chain(counts.map(number)).collect()]
        }
        _ => {
            let blob = |text: Option<&String>| text.map_or(Value::Null, |text| Value::Blob(text.clone().into()));
            file.key_value_metadata()
                .into_iter()
                .flatten()
                .map(|pair| vec![blob(Some(&pair.key)), blob(pair.value.as_ref())])
                .collect()
        }
    }
}

fn chunk(footer: &Footer, at: usize, leaf: usize) -> Vec<Value> {
    let group = footer.metadata.row_group(at);
    let (chunk, data_type) = (group.column(leaf), &footer.leaves[leaf].data_type);
    let (known, bounds) = (chunk.statistics(), statistics::bounds(&footer.metadata, at, leaf, &footer.leaves[leaf]));
    let [min, max] = bounds
        .map_or([Value::Null, Value::Null], |bounds| [bounds.min, bounds.max])
        .map(|bound| text((bound != Value::Null).then(|| format::scalar(&Scalar::new(bound, data_type.clone())))));
    let codec = format!("{:?}", chunk.compression());
    let encodings: Vec<_> = chunk.encodings().map(|encoding| encoding.to_string()).collect();
    let count = |count: Option<u64>| number(count.map(|count| count as i64));
    let length = |length: Option<i32>| number(length.map(i64::from));
    let mut row = [
        at as i64,
        group.num_rows(),
        group.num_columns() as i64,
        group.total_byte_size(),
        leaf as i64,
        chunk.file_offset(),
        chunk.num_values(),
    ]
    .map(number)
    .to_vec();
    row.extend([
        text(Some(chunk.column_path().parts().join(", "))),
        text(Some(chunk.column_type())),
        min.clone(),
        max.clone(),
    ]);
    row.extend([
        count(known.and_then(|it| it.null_count_opt())),
        count(known.and_then(|it| it.distinct_count_opt())),
        min,
        max,
    ]);
    row.extend([text(codec.split('(').next()), text(Some(encodings.join(", ")))]);
    row.extend([chunk.index_page_offset(), chunk.dictionary_page_offset()].map(number));
    row.extend([chunk.data_page_offset(), chunk.compressed_size(), chunk.uncompressed_size()].map(number));
    row.extend([number(chunk.bloom_filter_offset()), length(chunk.bloom_filter_length())]);
    row.extend(
        known.map_or([Value::Null, Value::Null], |it| [it.min_is_exact(), it.max_is_exact()].map(Value::Boolean)),
    );
    row.push(number(group.columns().iter().fold(0, |bytes: i64, chunk| bytes.saturating_add(chunk.compressed_size()))));
    row.extend([number(chunk.column_index_offset()), length(chunk.column_index_length())]);
    row.extend([number(chunk.offset_index_offset()), length(chunk.offset_index_length())]);
    row
}

fn element(node: &Type) -> Vec<Value> {
    let about = node.get_basic_info();
    let (physical, length, digits) = match *node {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => (
            Some(physical_type),
            (type_length > 0).then_some(type_length),
            (precision > 0).then_some((scale, precision)),
        ),
        Type::GroupType { .. } => (None, None, None),
    };
    vec![
        text(Some(about.name())),
        text(physical),
        text(length),
        text(about.has_repetition().then(|| about.repetition())),
        number(node.is_group().then(|| node.get_fields().len() as i64)),
        text(Some(about.converted_type()).filter(|converted| *converted != ConvertedType::NONE)),
        number(digits.map(|digits| digits.0.into())),
        number(digits.map(|digits| digits.1.into())),
        number(about.has_id().then(|| about.id().into())),
        text(about.logical_type_ref().map(|logical| format!("{logical:?}"))),
    ]
}
