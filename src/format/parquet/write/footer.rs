//! Places row groups in a file, and ends it with their page index and their description.

use std::io::{self, BufReader, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parquet::basic::CompressionCodec;
use tempfile::SpooledTempFile;

use super::chunk::Chunk;
use super::page_index;
use super::schema::{Leaf, Schema};
use crate::data::Order;
use crate::format::parquet::MAGIC;
use crate::format::parquet::encoding::varint;
use crate::format::parquet::thrift::{self, Fields};
use crate::format::writer::{Block, Compression, FileWriter, ParquetOptions};
use crate::memory::MIB;

const HELD_BYTES: usize = MIB;
const NO_OFFSET: u64 = u64::MAX;

/// What all the files of one output have in common.
pub struct Description {
    pub schema: Schema,
    /// By leaf.
    pub sorted_by: Vec<(usize, Order)>,
    pub options: ParquetOptions,
    pub temp_directory: PathBuf,
}

/// The footer and the page index grow with the file, so past [`HELD_BYTES`] each waits on disk.
pub struct ParquetFile {
    description: Arc<Description>,
    /// Thrift's `RowGroup`s, which point into the page index, whose place is known only at the end. So they are
    /// kept in pieces: a `u64` for the length, the bytes, and a `u64` for the offset that follows, or [`NO_OFFSET`].
    groups: SpooledTempFile,
    group_count: usize,
    group_bytes: usize,
    index: SpooledTempFile,
    index_bytes: usize,
    rows: usize,
    position: usize,
}

/// One row group's share of the page index, and where its description points into that.
#[derive(Default)]
struct GroupIndex {
    bytes: Vec<u8>,
    /// A place in the description, and the offset in `bytes` that belongs there.
    gaps: Vec<(usize, usize)>,
}

impl GroupIndex {
    /// Adds what `write` appends, and points to it with the field `id` and the next.
    fn add(&mut self, column: &mut Fields, id: u8, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        if self.bytes.len() > start {
            self.gaps.push((column.gap(id), start));
            column.i32(id + 1, (self.bytes.len() - start) as i32);
        }
    }
}

impl ParquetFile {
    pub fn begin(description: Arc<Description>, out: &mut dyn Write) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        let [groups, index] = [(); 2].map(|()| SpooledTempFile::new_in(HELD_BYTES, &description.temp_directory));
        let position = MAGIC.len();
        Ok(Self { description, groups, group_count: 0, group_bytes: 0, index, index_bytes: 0, rows: 0, position })
    }

    /// The group's Bloom filters follow its last chunk.
    fn describe_group(&self, chunks: &[Chunk], rows: usize, group: &mut Fields, index: &mut GroupIndex) {
        let Description { schema, sorted_by, options, .. } = &*self.description;
        let (list, mut position) = (group.list(1, thrift::STRUCT, chunks.len()), self.position);
        let mut filter_position = position + chunks.iter().map(|chunk| chunk.pages.stored_bytes).sum::<usize>();
        for (chunk, leaf) in chunks.iter().zip(&schema.leaves) {
            thrift::write_struct(list, |column| {
                column.size(2, 0);
                column.nested(3, |fields| {
                    self.describe_chunk(chunk, leaf, position, fields);
                    if let Some(bytes) = chunk.filter_bytes {
                        fields.size(14, filter_position);
                        fields.i32(15, bytes as i32);
                        filter_position += bytes;
                    }
                });
                if options.has_page_index {
                    index.add(column, 4, |out| page_index::write_offsets(&chunk.pages.data, position, out));
                    index.add(column, 6, |out| page_index::write_bounds(&chunk.pages.data, out));
                }
            });
            position += chunk.pages.stored_bytes;
        }
        group.size(2, chunks.iter().map(|chunk| chunk.pages.size_bytes).sum());
        group.size(3, rows);
        if !sorted_by.is_empty() {
            let list = group.list(4, thrift::STRUCT, sorted_by.len());
            for &(leaf, order) in sorted_by {
                thrift::write_struct(list, |key| {
                    key.i32(1, leaf as i32);
                    key.boolean(2, order.descending);
                    key.boolean(3, order.nulls_first);
                });
            }
        }
        group.size(5, self.position);
        group.size(6, position - self.position);
    }

    /// Writes the row groups' descriptions, once the page index stands at the end of the data. Returns their size.
    fn write_groups(&mut self, out: &mut dyn Write) -> io::Result<usize> {
        self.groups.rewind()?;
        let (mut pieces, mut group, mut written) = (BufReader::new(&mut self.groups), Vec::new(), 0);
        let number = |pieces: &mut dyn Read| {
            let mut bytes = [0; 8];
            pieces.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        for _ in 0..self.group_count {
            loop {
                let length = number(&mut pieces)?;
                pieces.by_ref().take(length).read_to_end(&mut group)?;
                match number(&mut pieces)? {
                    NO_OFFSET => break,
                    offset => varint::write_signed(self.position as i64 + offset as i64, &mut group),
                }
            }
            out.write_all(&group)?;
            written += group.len();
            group.clear();
        }
        Ok(written)
    }

    fn describe_chunk(&self, chunk: &Chunk, leaf: &Leaf, position: usize, fields: &mut Fields) {
        let Chunk { pages, statistics, count, nulls, .. } = chunk;
        fields.i32(1, leaf.physical as i32);
        let list = fields.list(2, thrift::I32, pages.encodings.len());
        pages.encodings.iter().for_each(|&encoding| varint::write_signed(encoding as i64, list));
        let list = fields.list(3, thrift::BINARY, leaf.path.len());
        leaf.path.iter().for_each(|name| thrift::write_binary(name.as_bytes(), list));
        let codec = match self.description.options.compression {
            Compression::None => CompressionCodec::UNCOMPRESSED,
            Compression::Snappy => CompressionCodec::SNAPPY,
            Compression::Gzip => CompressionCodec::GZIP,
            Compression::Zstd => CompressionCodec::ZSTD,
            Compression::Lz4 => CompressionCodec::LZ4_RAW,
            Compression::Brotli => CompressionCodec::BROTLI,
        };
        fields.i32(4, codec as i32);
        fields.size(5, *count);
        fields.size(6, pages.size_bytes);
        fields.size(7, pages.stored_bytes);
        fields.size(9, position + pages.dictionary_bytes);
        if pages.dictionary_bytes > 0 {
            fields.size(11, position);
        }
        fields.nested(12, |fields| {
            fields.size(3, *nulls);
            if let Some(distinct) = statistics.distinct {
                fields.size(4, distinct);
            }
            if let Some([min, max]) = &statistics.bounds {
                fields.binary(5, &max.bytes);
                fields.binary(6, &min.bytes);
                fields.boolean(7, max.is_exact);
                fields.boolean(8, min.is_exact);
            }
        });
    }
}

impl FileWriter for ParquetFile {
    fn place(&mut self, block: &Block, _: &mut dyn Write) -> io::Result<()> {
        let chunks = block.metadata.as_ref().and_then(|metadata| metadata.downcast_ref::<Vec<Chunk>>());
        let chunks = chunks.expect("the block is from a Parquet encoder");
        let (mut group, mut index) = (Vec::new(), GroupIndex::default());
        thrift::write_struct(&mut group, |group| self.describe_group(chunks, block.rows, group, &mut index));
        let gaps = index.gaps.iter().map(|&(end, offset)| (end, (self.index_bytes + offset) as u64));
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (end, offset) in gaps.chain([(group.len(), NO_OFFSET)]) {
            pieces.extend_from_slice(&((end - start) as u64).to_le_bytes());
            pieces.extend_from_slice(&group[start..end]);
            pieces.extend_from_slice(&offset.to_le_bytes());
            start = end;
        }
        self.groups.write_all(&pieces)?;
        self.index.write_all(&index.bytes)?;
        self.group_count += 1;
        self.group_bytes += group.len();
        self.index_bytes += index.bytes.len();
        self.rows += block.rows;
        self.position += block.bytes() as usize;
        Ok(())
    }

    fn footer_bytes(&self) -> u64 {
        (self.description.schema.elements.len() + self.group_bytes + self.index_bytes) as u64
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        self.index.rewind()?;
        io::copy(&mut self.index, out)?;
        let (schema, mut footer, mut groups_at) = (&self.description.schema, Vec::new(), 0);
        thrift::write_struct(&mut footer, |file| {
            file.i32(1, 1);
            file.list(2, thrift::STRUCT, schema.element_count).extend_from_slice(&schema.elements);
            file.size(3, self.rows);
            groups_at = file.list(4, thrift::STRUCT, self.group_count).len();
            file.binary(6, concat!("mrsql version ", env!("CARGO_PKG_VERSION")).as_bytes());
            // Without these, readers may not trust the bounds.
            let orders = file.list(7, thrift::STRUCT, schema.leaves.len());
            schema.leaves.iter().for_each(|_| thrift::write_struct(orders, |union| union.nested(1, |_| {})));
        });
        out.write_all(&footer[..groups_at])?;
        let length = footer.len() + self.write_groups(out)?;
        let length =
            i32::try_from(length).map_err(|_| io::Error::other("it has too many row groups for one footer"))?;
        out.write_all(&[&footer[groups_at..], &length.to_le_bytes(), MAGIC].concat())
    }
}
