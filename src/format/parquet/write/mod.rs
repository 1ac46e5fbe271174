//! Writes batches as row groups, each encoded by the worker that has its rows.
//!
//! Every leaf column picks its encoding, and how hard to compress, from its own values. Pages are
//! of version 1, and every column is optional.

mod bloom;
mod bounds;
mod chunk;
mod codec;
mod dictionary;
mod footer;
mod levels;
mod listed;
mod numbers;
mod page_index;
mod pages;
mod schema;
mod text;
mod values;

use std::io::{self, Write};
use std::sync::Arc;

use self::chunk::ChunkWriter;
use self::codec::Codec;
use self::footer::{Description, ParquetFile};
use self::schema::Schema;
use crate::context::Context;
use crate::data::{Batch, Column, Order};
use crate::error::Result;
use crate::format::writer::{Block, BlockEncoder, FileFormat, FileWriter, ParquetOptions};
use crate::memory::{KIB, MIB};

const GROUP_ROWS: usize = 128 * 1024;
const GROUP_BYTES: usize = 32 * MIB;
const LEAST_GROUP_BYTES: usize = 16 * KIB;
/// Pages and row groups end between slices of a batch, which have at most this many rows.
const SLICE_ROWS: usize = 8192;

pub struct ParquetFormat {
    description: Arc<Description>,
    /// A row group ends at this many rows, or once its encoder holds this many bytes.
    group_rows: usize,
    group_bytes: usize,
}

impl ParquetFormat {
    /// `sorted_by` is the order of each file's rows, by position among `columns`.
    pub fn new(
        columns: &[Column],
        sorted_by: &[(usize, Order)],
        options: &ParquetOptions,
        context: &Context,
    ) -> Result<Self> {
        let schema = Schema::new(columns)?;
        let sorted_by =
            sorted_by.iter().map_while(|&(column, order)| Some((schema.flat_leaf(column)?, order))).collect();
        let temp_directory = context.settings.temp_directory.clone();
        // Numbers are held twice while they are encoded.
        let share_bytes = context.budget.encoder_bytes() / 2;
        Ok(Self {
            description: Arc::new(Description { schema, sorted_by, options: options.clone(), temp_directory }),
            group_rows: options.row_group_rows.unwrap_or(GROUP_ROWS),
            group_bytes: if options.row_group_rows.is_some() { share_bytes } else { share_bytes.min(GROUP_BYTES) },
        })
    }
}

impl FileFormat for ParquetFormat {
    fn encoder(&self) -> Box<dyn BlockEncoder + '_> {
        let Description { schema, options, .. } = &*self.description;
        let chunks = schema.leaves.iter().map(|leaf| ChunkWriter::new(leaf, options)).collect();
        Box::new(GroupEncoder { format: self, chunks, codec: Codec::new(options), rows: 0 })
    }

    fn begin(&self, out: &mut dyn Write) -> io::Result<Box<dyn FileWriter>> {
        Ok(Box::new(ParquetFile::begin(self.description.clone(), out)?))
    }

    fn limit_blocks(&mut self, bytes: usize) {
        if self.description.options.row_group_rows.is_none() {
            self.group_bytes = self.group_bytes.min(bytes.max(LEAST_GROUP_BYTES));
        }
    }
}

/// Holds one row group, in the order of its rows, and none of the batches that they came in.
struct GroupEncoder<'a> {
    format: &'a ParquetFormat,
    chunks: Vec<ChunkWriter>,
    codec: Codec,
    rows: usize,
}

impl GroupEncoder<'_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        let mut chunks = self.chunks.iter_mut().zip(&self.format.description.schema.leaves);
        for column in &batch.columns {
            levels::shred(column, &mut |levels, values| {
                let (chunk, leaf) = chunks.next().expect("the batch has the schema's types");
                let added = chunk.push(batch.rows, levels, values, &mut self.codec);
                added.map_err(|error| error.within(format_args!("cannot write column '{}' as Parquet", leaf.path[0])))
            })?;
        }
        self.rows += batch.rows;
        Ok(())
    }
}

impl BlockEncoder for GroupEncoder<'_> {
    fn push(&mut self, batch: Batch, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let slice_bytes = (self.format.group_bytes / 4).clamp(4 * KIB, 2 * MIB);
        let mut done = 0;
        while done < batch.rows {
            let mut slice =
                batch.slice(done, (batch.rows - done).min(SLICE_ROWS).min(self.format.group_rows - self.rows));
            while let bytes = slice.bytes()
                && bytes > slice_bytes
                && slice.rows > 1
            {
                slice = slice.slice(0, (slice.rows / bytes.div_ceil(slice_bytes)).max(1));
            }
            self.add(&slice)?;
            done += slice.rows;
            let held_bytes: usize = self.chunks.iter().map(ChunkWriter::held_bytes).sum();
            if self.rows == self.format.group_rows || held_bytes >= self.format.group_bytes {
                self.flush(emit)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let (mut chunks, mut buffers, mut filters) = (Vec::new(), Vec::new(), Vec::new());
        for writer in &mut self.chunks {
            let (chunk, pages, filter) = writer.finish(&mut self.codec)?;
            chunks.push(chunk);
            buffers.push(pages);
            filters.extend(filter);
        }
        buffers.extend(filters);
        emit(Block { buffers, rows: std::mem::take(&mut self.rows), metadata: Some(Box::new(chunks)) })
    }
}
