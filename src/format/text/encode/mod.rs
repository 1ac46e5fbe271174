//! Rows as text: CSV, Hadoop's text, JSON and Markdown.
//!
//! A batch is taken in slices that fit the cache. Each column of a slice is spelled by itself into
//! [`Cells`], and searched in one sweep for bytes that need escaping. Few have any, so the cells
//! are then copied into rows with no look at their type or content.

mod cells;
mod compress;
mod syntax;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

pub use self::syntax::{CsvDialect, Syntax};

use self::cells::{Cells, Source};
use self::compress::Compressor;
use self::syntax::{Escaper, Punctuation};
use crate::context::{Context, lock};
use crate::data::{Batch, Column};
use crate::error::{Error, Result};
use crate::format::writer::{Block, BlockEncoder, Compression, FileFormat, FileWriter};
use crate::memory::{KIB, MIB};

const SLICE_BYTES: usize = 96 * KIB;
const SPARE_BUFFERS_PER_WORKER: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TextOptions {
    pub syntax: Syntax,
    pub compression: Compression,
    pub level: Option<i32>,
}

/// A compressed file is a series of gzip members or zstd frames, one for each block, so that workers compress.
pub struct TextFormat {
    options: TextOptions,
    columns: Vec<Column>,
    escaper: Escaper,
    punctuation: Punctuation,
    time_zone: String,
    block_bytes: usize,
    shared: Arc<Shared>,
    /// The buffers of written blocks, since fresh pages cost as much as filling them.
    spare: Mutex<Vec<Vec<u8>>>,
    most_spare: usize,
}

/// What the open files need of their format. The texts are already compressed.
struct Shared {
    header: Vec<u8>,
    joint: Vec<u8>,
    footer: Vec<u8>,
}

impl TextFormat {
    pub fn new(columns: &[Column], options: &TextOptions, context: &Context) -> Result<Self> {
        let escaper = Escaper::new(&options.syntax);
        let punctuation = escaper.punctuation(columns)?;
        let mut compressor = Compressor::new(options);
        let mut pack = |text: &[u8], even_empty: bool| {
            let mut packed = Vec::new();
            match &mut compressor {
                Some(compressor) if even_empty || !text.is_empty() => compressor.compress(text, &mut packed)?,
                _ => packed.extend(text),
            }
            Ok::<_, Error>(packed)
        };
        let shared = Arc::new(Shared {
            // A compressed file with no rows must still hold a member.
            header: pack(&punctuation.header, true)?,
            joint: pack(punctuation.joint, false)?,
            footer: pack(punctuation.footer, false)?,
        });
        let block_bytes = (context.budget.encoder_bytes() / 8).min(MIB);
        let (spare, most_spare) = (Mutex::default(), SPARE_BUFFERS_PER_WORKER * context.budget.workers);
        let (options, columns, time_zone) = (options.clone(), columns.to_vec(), context.settings.time_zone.clone());
        Ok(Self { options, columns, escaper, punctuation, time_zone, block_bytes, shared, spare, most_spare })
    }

    fn buffer(&self) -> Vec<u8> {
        lock(&self.spare).pop().unwrap_or_default()
    }
}

impl FileFormat for TextFormat {
    fn encoder(&self) -> Box<dyn BlockEncoder + '_> {
        Box::new(TextEncoder {
            format: self,
            cells: self.columns.iter().map(|_| Cells::default()).collect(),
            scratch: Cells::default(),
            block: Vec::new(),
            filled: 0,
            rows: 0,
            compressor: Compressor::new(&self.options),
        })
    }

    fn begin(&self, out: &mut dyn Write) -> io::Result<Box<dyn FileWriter>> {
        out.write_all(&self.shared.header)?;
        Ok(Box::new(TextFile { shared: self.shared.clone(), has_rows: false }))
    }

    fn limit_blocks(&mut self, bytes: usize) {
        self.block_bytes = self.block_bytes.min(bytes);
    }

    fn recycle(&self, buffers: Vec<Vec<u8>>) {
        let mut spare = lock(&self.spare);
        let room = self.most_spare - spare.len();
        // A buffer that one huge row has stretched is not worth its memory.
        spare.extend(buffers.into_iter().filter(|buffer| buffer.capacity() <= 2 * MIB).take(room));
    }
}

/// Holds one block and one slice.
struct TextEncoder<'a> {
    format: &'a TextFormat,
    cells: Vec<Cells>,
    scratch: Cells,
    /// The open block is its first `filled` bytes. The rest is room, which need not be zeroed again.
    block: Vec<u8>,
    filled: usize,
    rows: usize,
    compressor: Option<Compressor>,
}

impl BlockEncoder for TextEncoder<'_> {
    fn push(&mut self, batch: Batch, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let format = self.format;
        let batch = crate::expr::in_zone(batch, &format.time_zone)?;
        let as_json = matches!(format.options.syntax, Syntax::Json { .. });
        let sources: Vec<_> = batch.columns.iter().map(|column| Source::new(column, as_json)).collect();
        let row_bytes = batch.bytes() / batch.rows.max(1) + format.punctuation.row_bytes();
        let slice_rows = (SLICE_BYTES.min(format.block_bytes) / row_bytes.max(1)).clamp(1, 1024);
        for start in (0..batch.rows).step_by(slice_rows) {
            let rows = start..batch.rows.min(start + slice_rows);
            for ((source, cells), column) in sources.iter().zip(&mut self.cells).zip(&format.columns) {
                let nulls = source.spell(rows.clone(), cells);
                format.escaper.escape_column(column, nulls.as_ref(), cells, &mut self.scratch)?;
            }
            if self.block.capacity() == 0 {
                self.block = format.buffer();
            }
            let Punctuation { separators, .. } = &format.punctuation;
            self.filled = cells::join(&mut self.cells, separators, rows.len(), &mut self.block, self.filled);
            self.rows += rows.len();
            // Ending a little early keeps a buffer from doubling past the block's size.
            if self.filled >= format.block_bytes / 4 * 3 {
                self.flush(emit)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        // Only the file knows whether another block will follow, so the last joint is left to it.
        let length = std::mem::take(&mut self.filled) - self.format.punctuation.joint.len();
        let bytes = if let Some(compressor) = &mut self.compressor {
            let mut packed = self.format.buffer();
            compressor.compress(&self.block[..length], &mut packed)?;
            packed
        } else {
            self.block.truncate(length);
            std::mem::take(&mut self.block)
        };
        emit(Block { buffers: vec![bytes], rows: std::mem::take(&mut self.rows), metadata: None })
    }
}

struct TextFile {
    shared: Arc<Shared>,
    has_rows: bool,
}

impl FileWriter for TextFile {
    fn place(&mut self, _: &Block, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::replace(&mut self.has_rows, true) {
            out.write_all(&self.shared.joint)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.shared.footer)
    }
}
