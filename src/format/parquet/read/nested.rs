//! Lists, structs and maps, which the `parquet` crate assembles from our pages.
//!
//! The crate sees the leaves without their annotations, so that they mean the same here as in a
//! flat column. It also reads the flat chunks whose encoding only it knows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Fields};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as CrateResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::chunk::ChunkReader;
use super::convert::Leaf;
use super::footer::Footer;
use super::pages::{Access, Header, Kind, Pages};
use super::selection::Selection;
use super::slice::{Slicer, is_sliced};
use super::{damaged, guarded};
use crate::context::lock;
use crate::data::concat;
use crate::error::{Error, Result};

/// The engine's type for a top-level `field` with these leaves.
pub fn data_type(field: &TypePtr, leaves: &[Leaf]) -> Result<DataType> {
    let schema = guarded(|| parquet_to_arrow_schema(&bare_schema(field)?, None))?;
    let [shape] = &schema.fields()[..] else { return Err(damaged("a column has no values")) };
    Ok(convert(&new_empty_array(shape.data_type()), &mut leaves.iter())?.data_type().clone())
}

/// A schema of `field` alone, with leaves of physical types.
fn bare_schema(field: &TypePtr) -> CrateResult<SchemaDescriptor> {
    fn bare(node: &TypePtr) -> CrateResult<TypePtr> {
        let info = node.get_basic_info();
        let node = match &**node {
            Type::PrimitiveType { physical_type, type_length, .. } => {
                let (physical, length) = match *physical_type {
                    Physical::INT96 => (Physical::FIXED_LEN_BYTE_ARRAY, 12),
                    physical => (physical, *type_length),
                };
                Type::primitive_type_builder(info.name(), physical)
                    .with_repetition(info.repetition())
                    .with_length(length)
                    .build()
            }
            Type::GroupType { fields, .. } => {
                let fields = fields.iter().map(bare).collect::<CrateResult<_>>()?;
                Ok(Type::GroupType { basic_info: info.clone(), fields })
            }
        };
        node.map(Arc::new)
    }
    Ok(SchemaDescriptor::new(Arc::new(Type::group_type_builder("schema").with_fields(vec![bare(field)?]).build()?)))
}

/// Gives an assembled array the engine's types, taking `leaves` in order.
fn convert(array: &ArrayRef, leaves: &mut std::slice::Iter<Leaf>) -> Result<ArrayRef> {
    let field = |name: &str, values: &ArrayRef, nullable| Field::new(name, values.data_type().clone(), nullable);
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), leaves)?;
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::try_new(item, list.offsets().clone(), items, nulls)?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (convert(map.keys(), leaves)?, convert(map.values(), leaves)?);
            let pair = Fields::from(vec![field("key", &keys, false), field("value", &values, true)]);
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            let entry = Arc::new(Field::new_struct("entries", pair, false));
            Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, nulls, false)?)
        }
        DataType::Struct(names) => {
            let columns = array.as_struct().columns().iter().map(|column| convert(column, leaves));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields = names.iter().zip(&columns).map(|(named, column)| field(named.name(), column, true));
            Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?)
        }
        _ => leaves.next().ok_or_else(|| damaged("a column has too few leaves"))?.convert(array.clone())?,
    })
}

/// Holds a page or a slice of one and the dictionary of each leaf, and a batch of rows.
pub struct NestedReader {
    chunks: Chunks,
    levels: FieldLevels,
    batch_rows: usize,
    needed_bytes: Option<usize>,
    batches: Option<ParquetRecordBatchReader>,
    /// The batch that was assembled last, and the row at which it ends.
    batch: ArrayRef,
    end: usize,
}

/// One column's leaves in one row group, as the crate asks for them.
struct Chunks {
    footer: Arc<Footer>,
    group: usize,
    leaves: Range<usize>,
    access: Access,
    /// Our own error, which the crate would turn into text.
    failure: Arc<Mutex<Option<Error>>>,
}

impl NestedReader {
    pub fn new(footer: &Arc<Footer>, group: usize, column: usize, access: &Access) -> Result<Self> {
        let leaves = footer.leaves_of(column);
        let field = footer.metadata.file_metadata().schema_descr().get_column_root_ptr(leaves.start);
        let levels = guarded(|| parquet_to_arrow_field_levels(&bare_schema(&field)?, ProjectionMask::all(), None))?;
        let chunks = Chunks { footer: footer.clone(), group, leaves, access: access.clone(), failure: Arc::default() };
        let batch_rows = footer.batch_rows(group, &[column], &access.budget);
        Ok(Self {
            chunks,
            levels,
            batch_rows,
            needed_bytes: None,
            batches: None,
            batch: new_empty_array(&DataType::Null),
            end: 0,
        })
    }

    /// Assembles the next batch. The first begins at `row`.
    fn advance(&mut self, row: usize) -> Result<()> {
        let batch = guarded(|| {
            let batches = match &mut self.batches {
                Some(batches) => batches,
                None => {
                    let rows = vec![RowSelector::skip(row), RowSelector::select(self.chunks.num_rows() - row)];
                    let (levels, rows) = (&self.levels, (row > 0).then(|| rows.into()));
                    self.end = row;
                    self.batches.insert(ParquetRecordBatchReader::try_new_with_row_groups(
                        levels,
                        &self.chunks,
                        self.batch_rows,
                        rows,
                    )?)
                }
            };
            batches.next().transpose()
        });
        let batch = batch.map_err(|error| lock(&self.chunks.failure).take().unwrap_or(error))?;
        let batch = batch.ok_or_else(|| damaged("the column has too few rows"))?;
        self.batch = convert(batch.column(0), &mut self.chunks.footer.leaves[self.chunks.leaves.clone()].iter())?;
        self.end += batch.num_rows();
        Ok(())
    }
}

impl Chunks {
    /// What the crate holds of a leaf, going by its first pages.
    fn leaf_bytes(&self, leaf: usize) -> Result<usize> {
        let (chunk, step_bytes) = (self.metadata().row_group(self.group).column(leaf), self.access.step_bytes);
        if let Some(small) = usize::try_from(chunk.uncompressed_size()).ok().filter(|&bytes| bytes <= step_bytes) {
            return Ok(2 * small);
        }
        let (mut pages, mut bytes) = (Pages::new(chunk, &self.access), 0);
        while let Some(header) = pages.next_header()? {
            bytes += if is_sliced(&header, chunk.column_descr(), step_bytes) { step_bytes } else { header.size_bytes };
            if header.kind != Kind::Dictionary {
                return Ok(bytes + pages.streaming_bytes(&header));
            }
        }
        Ok(bytes)
    }
}

impl ChunkReader for NestedReader {
    fn needed_bytes(&mut self, _start: usize) -> Result<usize> {
        let chunks = &self.chunks;
        let measure = || chunks.leaves.clone().map(|leaf| chunks.leaf_bytes(leaf)).sum::<Result<usize>>();
        let bytes = self.needed_bytes.map_or_else(measure, Ok)?;
        chunks.access.budget.admit(|| "one page of each of its fields".into(), bytes / 2)?;
        Ok(*self.needed_bytes.insert(bytes))
    }

    fn read(&mut self, mut rows: Range<usize>, keep: Option<&Selection>) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            while self.end <= rows.start {
                self.advance(rows.start)?;
            }
            let count = rows.end.min(self.end) - rows.start;
            parts.push(self.batch.slice(self.batch.len() - (self.end - rows.start), count));
            rows.start += count;
        }
        let column = concat(&parts)?;
        Ok(if let Some(keep) = keep { keep.filter(&column)? } else { column })
    }
}

impl RowGroups for Chunks {
    fn num_rows(&self) -> usize {
        self.footer.group_rows()[self.group]
    }

    fn column_chunks(&self, leaf: usize) -> CrateResult<Box<dyn PageIterator>> {
        let chunk = self.metadata().row_group(self.group).column(self.leaves.start + leaf);
        let (pages, column, failure) =
            (Pages::new(chunk, &self.access), chunk.column_descr_ptr(), self.failure.clone());
        Ok(Box::new(OneChunk(Some(WholePages { pages, column, slicer: None, next: None, failure }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer.metadata
    }
}

struct OneChunk(Option<WholePages>);

impl Iterator for OneChunk {
    type Item = CrateResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

struct WholePages {
    pages: Pages,
    column: ColumnDescPtr,
    /// What is left of a large page. It comes before the `next`.
    slicer: Option<Slicer>,
    next: Option<Header>,
    failure: Arc<Mutex<Option<Error>>>,
}

impl WholePages {
    fn report(&self, error: Error) -> ParquetError {
        ParquetError::General(lock(&self.failure).insert(error).to_string())
    }

    /// The values of the next slice, if a page is being cut.
    fn slice_values(&self) -> Option<usize> {
        self.slicer.as_ref().map(Slicer::next_values).filter(|&values| values > 0)
    }

    fn peek(&mut self) -> CrateResult<Option<Header>> {
        if self.next.is_none() {
            self.next = self.pages.next_header().map_err(|error| self.report(error))?;
        }
        Ok(self.next)
    }

    fn load(&mut self, header: &Header) -> Result<Page> {
        self.pages.open(header)?;
        let body = &mut self.pages.body;
        if is_sliced(header, &self.column, body.extent.step_bytes) {
            return self.slicer.insert(Slicer::new(body, header, &self.column)?).next_slice(body);
        }
        let buf = bytes::Bytes::from(self.pages.body.take_rest()?);
        let (num_values, encoding, statistics) = (header.values as u32, header.encoding, None);
        Ok(match header.kind {
            Kind::Dictionary if header.values > 8 * buf.len() => return Err(damaged("a dictionary is cut short")),
            Kind::Dictionary => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
            Kind::Version1 { definitions: def_level_encoding, repetitions: rep_level_encoding } => {
                Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics }
            }
            Kind::Version2 { nulls, rows, definition_bytes, repetition_bytes, .. } => Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                num_nulls: nulls as u32,
                num_rows: rows as u32,
                def_levels_byte_len: definition_bytes as u32,
                rep_levels_byte_len: repetition_bytes as u32,
                is_compressed: false,
                statistics,
            },
        })
    }
}

impl PageReader for WholePages {
    fn get_next_page(&mut self) -> CrateResult<Option<Page>> {
        if let Some(slicer) = self.slicer.as_mut().filter(|slicer| slicer.next_values() > 0) {
            return slicer.next_slice(&mut self.pages.body).map(Some).map_err(|error| self.report(error));
        }
        self.peek()?;
        self.next.take().map(|header| self.load(&header).map_err(|error| self.report(error))).transpose()
    }

    fn peek_next_page(&mut self) -> CrateResult<Option<PageMetadata>> {
        if let Some(values) = self.slice_values() {
            return Ok(Some(PageMetadata { num_rows: None, num_levels: Some(values), is_dict: false }));
        }
        Ok(self.peek()?.map(|header| PageMetadata {
            num_rows: if let Kind::Version2 { rows, .. } = header.kind { Some(rows) } else { None },
            num_levels: Some(header.values).filter(|_| header.kind != Kind::Dictionary),
            is_dict: header.kind == Kind::Dictionary,
        }))
    }

    fn skip_next_page(&mut self) -> CrateResult<()> {
        if self.slice_values().is_some() {
            return self.get_next_page().map(drop);
        }
        self.peek().map(|_| self.next = None)
    }
}

impl Iterator for WholePages {
    type Item = CrateResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
