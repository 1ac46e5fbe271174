//! The choices of how a file's values are read, which a table makes for all its files.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, TimeUnit, i256};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;
use serde::{Deserialize, Serialize};

use super::convert::{Leaf, StoredAs, widen};
use super::guarded;
use crate::data::types::{BLOB, TEXT};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Conversions {
    /// Whether byte arrays that have no annotation are text, as in the files of Impala and early Hive.
    pub binary_as_text: bool,
    /// Whether a DECIMAL of more than 38 digits is text, even if its bounds would fit in fewer.
    pub long_decimals_as_text: bool,
    /// The unit to count each of these durations in. None is coarser than a file's own.
    pub duration_units: BTreeMap<String, TimeUnit>,
}

impl Conversions {
    /// False if the leaves stay as they are.
    pub(super) fn apply(&self, metadata: &ParquetMetaData, leaves: &mut [Leaf]) -> bool {
        let mut is_changed = false;
        for (at, leaf) in leaves.iter_mut().enumerate() {
            leaf.data_type = match leaf.stored_as {
                StoredAs::LongDecimal(scale) if !self.long_decimals_as_text => narrow_decimal(metadata, at, scale),
                _ if self.binary_as_text && leaf.physical == Type::BYTE_ARRAY && leaf.data_type == BLOB => TEXT,
                _ => continue,
            };
            is_changed = true;
        }
        for (at, name, unit) in if self.duration_units.is_empty() { Vec::new() } else { durations(metadata) } {
            let finer = self.duration_units.get(&name).filter(|&&common| common > unit);
            if let Some(&common) = finer.filter(|_| leaves[at].data_type == DataType::Int64) {
                leaves[at].stored_as = StoredAs::Scaled(1000i64.pow(common as u32 - unit as u32));
            }
        }
        is_changed
    }
}

/// The leaves that are durations, with their names and units. Parquet has only their counts: the unit is in the
/// schema that Arrow's writers add.
pub fn durations(metadata: &ParquetMetaData) -> Vec<(usize, String, TimeUnit)> {
    let (file, mut found) = (metadata.file_metadata(), Vec::new());
    let columns = file.schema_descr().columns();
    let Some(hints) = file.key_value_metadata() else { return found };
    let Ok(schema) = guarded(|| parquet_to_arrow_schema(file.schema_descr(), Some(hints))) else { return found };
    schema.fields().filter_leaves(|leaf, field| {
        if let (DataType::Duration(unit), Some(column)) = (field.data_type(), columns.get(leaf)) {
            // Writers name the levels of a list as they like.
            let parts = column.path().parts().iter().enumerate();
            let named = parts.filter(|&(at, part)| at == 0 || !["list", "item", "element"].contains(&part.as_str()));
            found.push((leaf, named.map(|(_, part)| part.to_lowercase()).collect::<Vec<_>>().join("."), *unit));
        }
        false
    });
    found
}

/// The DECIMAL of 38 digits that a longer one most likely fits, by its bounds; or text, if none can.
fn narrow_decimal(metadata: &ParquetMetaData, leaf: usize, scale: i8) -> DataType {
    let known = metadata.row_groups().iter().filter_map(|group| group.column(leaf).statistics());
    let bounds = known.flat_map(|known| [known.min_bytes_opt(), known.max_bytes_opt()]).flatten();
    let digits = |bytes| widen(bytes).map_or(99, |it| i256::from_be_bytes(it).to_string().trim_matches('-').len());
    let whole_digits = bounds.map(|bytes| digits(bytes) as i16 - i16::from(scale)).max().unwrap_or(0).max(0);
    match 38 - whole_digits {
        ..0 => TEXT,
        // The finest scales would leave a sum no room, and their last digits are mostly zeros.
        room if scale > 30 || i16::from(scale) > room => DataType::Decimal128(38, scale.min(room.min(18) as i8)),
        _ => DataType::Decimal128(38, scale),
    }
}
