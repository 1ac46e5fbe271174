//! Appends row groups to a file, and ends it with their description.

use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parquet::basic::CompressionCodec;
use tempfile::SpooledTempFile;

use super::chunk::Chunk;
use super::schema::{Leaf, Schema};
use crate::data::Order;
use crate::format::parquet::MAGIC;
use crate::format::parquet::encoding::varint;
use crate::format::parquet::thrift::{self, Fields};
use crate::format::writer::{Block, Compression, FileWriter, ParquetOptions};
use crate::memory::MIB;

const HELD_FOOTER_BYTES: usize = 2 * MIB;

/// What all the files of one output have in common.
pub struct Description {
    pub schema: Schema,
    /// By leaf.
    pub sorted_by: Vec<(usize, Order)>,
    pub options: ParquetOptions,
    pub temp_directory: PathBuf,
}

/// The footer grows with the file, so past [`HELD_FOOTER_BYTES`] it waits on disk.
pub struct ParquetFile {
    description: Arc<Description>,
    /// Thrift's `RowGroup`s, and their count.
    groups: SpooledTempFile,
    group_count: usize,
    rows: usize,
    position: usize,
}

impl ParquetFile {
    pub fn begin(description: Arc<Description>, out: &mut dyn Write) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        let groups = SpooledTempFile::new_in(HELD_FOOTER_BYTES, &description.temp_directory);
        Ok(Self { description, groups, group_count: 0, rows: 0, position: MAGIC.len() })
    }

    fn describe_group(&self, chunks: &[Chunk], rows: usize, group: &mut Fields) {
        let Description { schema, sorted_by, .. } = &*self.description;
        let (list, mut position) = (group.list(1, thrift::STRUCT, chunks.len()), self.position);
        for (chunk, leaf) in chunks.iter().zip(&schema.leaves) {
            thrift::write_struct(list, |column| {
                column.size(2, 0);
                column.nested(3, |fields| self.describe_chunk(chunk, leaf, position, fields));
            });
            position += chunk.pages.bytes.len();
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

    fn describe_chunk(&self, chunk: &Chunk, leaf: &Leaf, position: usize, fields: &mut Fields) {
        let Chunk { pages, statistics, count, nulls } = chunk;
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
        fields.size(7, pages.bytes.len());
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
    fn append(&mut self, block: Block, out: &mut dyn Write) -> io::Result<()> {
        let chunks = block.layout.and_then(|layout| layout.downcast::<Vec<Chunk>>().ok());
        let chunks = chunks.expect("the block is from a Parquet encoder");
        let mut group = Vec::new();
        thrift::write_struct(&mut group, |group| self.describe_group(&chunks, block.rows, group));
        self.groups.write_all(&group)?;
        for chunk in *chunks {
            out.write_all(&chunk.pages.bytes)?;
            self.position += chunk.pages.bytes.len();
        }
        self.group_count += 1;
        self.rows += block.rows;
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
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
        self.groups.rewind()?;
        let length = footer.len() as u64 + io::copy(&mut self.groups, out)?;
        let length =
            i32::try_from(length).map_err(|_| io::Error::other("it has too many row groups for one footer"))?;
        out.write_all(&[&footer[groups_at..], &length.to_le_bytes(), MAGIC].concat())
    }
}
