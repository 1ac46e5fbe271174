//! Rules a row group out by its Bloom filters. Each value that is looked up costs a read of one block.

use arrow::datatypes::DataType;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use twox_hash::XxHash64;

use super::convert::{Leaf, StoredAs};
use super::footer::Footer;
use super::pages::Access;
use crate::data::Value;
use crate::error::Result;
use crate::expr::{Comparison, Expr};
use crate::format::parquet::thrift;

const BLOCK_BYTES: u64 = 32;
const MOST_HEADER_BYTES: u64 = 64;
/// With more values than this, a filter is all but sure to pass one by chance.
const MOST_VALUES: usize = 64;

/// False if the filters show that no row of the group passes `filter`.
pub fn may_match(footer: &Footer, access: &Access, group: usize, filter: &Expr) -> Result<bool> {
    let (input, values) = match filter {
        Expr::And(terms) | Expr::Or(terms) => {
            let decisive = matches!(filter, Expr::Or(_));
            for term in terms {
                if may_match(footer, access, group, term)? == decisive {
                    return Ok(decisive);
                }
            }
            return Ok(!decisive);
        }
        Expr::Compare { op: Comparison::Equal, left, right } => match (&**left, &**right) {
            (input, Expr::Literal(scalar)) | (Expr::Literal(scalar), input)
                if scalar.data_type == input.data_type() =>
            {
                (input, std::slice::from_ref(&scalar.value))
            }
            _ => return Ok(true),
        },
        Expr::InList { input, values } if values.len() <= MOST_VALUES => (&**input, &values[..]),
        _ => return Ok(true),
    };
    let Some(leaf) = (if let Expr::Column(column, _) = input { footer.flat_leaf(*column) } else { None }) else {
        return Ok(true);
    };
    let Some(start) = footer.metadata.row_group(group).column(leaf).bloom_filter_offset() else { return Ok(true) };
    let values = values.iter().filter(|value| **value != Value::Null);
    let hashes: Option<Vec<_>> = values.map(|value| hash(value, &footer.leaves[leaf])).collect();
    hashes.map_or(Ok(true), |hashes| may_hold(access, start as u64, &hashes))
}

/// That of the value's plain encoding, if equal values have only one.
fn hash(value: &Value, leaf: &Leaf) -> Option<u64> {
    let of = |bytes: &[u8]| XxHash64::oneshot(0, bytes);
    // Writers disagree on whether to hash the narrowest integers as they are stored.
    let is_narrow = matches!(leaf.data_type, DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16);
    match (value, leaf.physical) {
        _ if leaf.stored_as != StoredAs::Itself || is_narrow => None,
        (Value::Integer(number), Type::INT32) => Some(of(&(*number as i32).to_le_bytes())),
        (Value::Integer(number), Type::INT64) => Some(of(&(*number as i64).to_le_bytes())),
        (Value::Text(text), Type::BYTE_ARRAY) => Some(of(text.as_bytes())),
        _ => None,
    }
}

fn may_hold(access: &Access, start: u64, hashes: &[u64]) -> Result<bool> {
    let file = &access.file;
    let mut header = vec![0; file.size.saturating_sub(start).min(MOST_HEADER_BYTES) as usize];
    file.read_at(&mut header, start.min(file.size))?;
    let mut bytes = 0;
    let length = thrift::read_numbers(&header, &mut |path, number| bytes = if path == [1] { number } else { bytes });
    // Each of three unions has its first member, which is empty: split blocks, XXH64 and no compression.
    let Some(length) = length.filter(|&length| header[..length].ends_with(b"\x1c\x1c\0\0\x1c\x1c\0\0\x1c\x1c\0\0\0"))
    else {
        return Ok(true);
    };
    let (first, blocks) = (start + length as u64, u64::from(bytes as u32) / BLOCK_BYTES);
    if blocks == 0 || blocks * BLOCK_BYTES != bytes as u64 || first + blocks * BLOCK_BYTES > file.size {
        return Ok(true);
    }
    for &hash in hashes {
        let mut block = [0; BLOCK_BYTES as usize];
        file.read_at(&mut block, first + (((hash >> 32) * blocks) >> 32) * BLOCK_BYTES)?;
        if Sbbf::new(&block).check_hashes(&[hash]).value(0) {
            return Ok(true);
        }
    }
    Ok(false)
}
