//! The blocks that a task is fed, put back in the order in which they were made.
//!
//! They wait in memory while the pool has room, and in a spill file after that. Each is freed as it is read.

use std::io::Read;
use std::ops::Range;
use std::sync::Mutex;

use arrow::buffer::Buffer;

use super::protocol::{self, BLOCK_HEADER_BYTES, LAST, Label};
use crate::context::{Context, lock};
use crate::data::{Emit, Tasks, Worker};
use crate::error::{Error, Result};
use crate::job::Fed;
use crate::memory::{Budget, Lease};
use crate::runtime::{Feed, FnWorker, Opened, Reading};
use crate::spill::frame;
use crate::spill::segment::Codec;
use crate::storage::spill::SpillFile;
use crate::table::source::{Scan, ScanOptions};

/// A task's whole input: its blocks, and its share of a scan.
pub struct Inbox {
    task: usize,
    tasks: usize,
    blocks: Vec<Block>,
    file: Option<SpillFile>,
}

struct Block {
    label: Label,
    bytes: usize,
    rows: usize,
    held: Mutex<Option<(Vec<u8>, Lease)>>,
    /// In the spill file, unless it is held.
    offset: u64,
}

impl Inbox {
    /// For a task that is fed nothing.
    pub fn empty(task: usize, tasks: usize) -> Self {
        Self { task, tasks, blocks: Vec::new(), file: None }
    }

    pub fn fill(&mut self, input: &mut dyn Read, context: &Context) -> Result<()> {
        loop {
            let (tag, block) =
                protocol::read_message(input).map_err(|cause| Error::io("read a task's input", &cause))?;
            if tag == LAST {
                self.blocks.sort_by_key(|block| block.label);
                return Ok(());
            }
            let (label, bytes) = (Label::of(&block)?, block.len());
            let rows = block.get(BLOCK_HEADER_BYTES..).and_then(frame::rows).ok_or_else(protocol::damaged)?;
            let (held, offset) = match (context.pool.lease(bytes, context.budget.shared_bytes / 4), &mut self.file) {
                (Some(lease), _) => (Some((block, lease)), 0),
                (None, Some(file)) => (None, file.append(&block, rows, context)?.start),
                (None, none) => (None, none.insert(SpillFile::create(context)?).append(&block, rows, context)?.start),
            };
            self.blocks.push(Block { label, bytes, rows, held: Mutex::new(held), offset });
        }
    }

    fn take(&self, block: &Block) -> Result<Vec<u8>> {
        if let Some((bytes, _lease)) = lock(&block.held).take() {
            return Ok(bytes);
        }
        self.file.as_ref().ok_or_else(protocol::damaged)?.read(block.offset..block.offset + block.bytes as u64)
    }
}

/// Neighbours that together reach `bytes`, once they are decoded.
fn groups(blocks: &[Block], width: usize, bytes: usize) -> Vec<Range<usize>> {
    let (mut groups, mut start, mut filled) = (Vec::new(), 0, 0);
    for (at, block) in blocks.iter().enumerate() {
        filled += block.bytes + block.rows * width * 8;
        if filled >= bytes || at + 1 == blocks.len() {
            groups.push(start..at + 1);
            (start, filled) = (at + 1, 0);
        }
    }
    groups
}

/// Emits the rows of some blocks.
pub fn decode(blocks: Vec<Vec<u8>>, codec: &Codec, budget: &Budget, emit: &mut Emit) -> Result<()> {
    let open = |block: Vec<u8>| {
        Label::of(&block)?;
        frame::open(&Buffer::from_vec(block).slice(BLOCK_HEADER_BYTES)).ok_or_else(protocol::damaged)
    };
    let segments = blocks.into_iter().map(open).collect::<Result<Vec<_>>>()?.concat();
    codec.decode(&segments)?.chunks(budget.batch_rows()).try_for_each(emit)
}

/// Opens a scan with splits enough for `tasks` tasks. They depend on the job and its settings alone.
pub fn open_for(scan: &Scan, mut options: ScanOptions, tasks: usize) -> Result<Box<dyn Tasks>> {
    options.context.budget.workers = tasks;
    scan.open(&options)
}

impl Feed for Inbox {
    fn scan(&self, scan: &Scan, options: ScanOptions) -> Result<Box<dyn Tasks>> {
        let splits = open_for(scan, options, self.tasks)?;
        let own = match splits.count() {
            _ if self.tasks == 1 => return Ok(splits),
            Some(count) => self.task * count / self.tasks..(self.task + 1) * count / self.tasks,
            None => return Err(Error::internal("several tasks were given one stream")),
        };
        Ok(Box::new(SomeSplits { splits, own }))
    }

    fn rows(&self, fed: &Fed, reading: &Reading) -> Result<Opened<'_>> {
        let start = |feed| self.blocks.partition_point(|block| block.label.feed < feed);
        let blocks = &self.blocks[start(fed.feed)..start(fed.feed + 1)];
        let (codec, budget) = (Codec::portable(fed.types.clone()), reading.metrics.context.budget);
        let tasks = groups(blocks, fed.types.len(), reading.task_bytes);
        Ok(Box::new(FedRows { inbox: self, blocks, tasks, codec, budget }))
    }
}

struct SomeSplits {
    splits: Box<dyn Tasks>,
    own: Range<usize>,
}

impl Tasks for SomeSplits {
    fn count(&self) -> Option<usize> {
        Some(self.own.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut worker = self.splits.worker();
        Box::new(FnWorker(move |task, emit: &mut Emit| match self.own.clone().nth(task) {
            Some(split) => worker.run(split, emit),
            None => Ok(false),
        }))
    }
}

struct FedRows<'a> {
    inbox: &'a Inbox,
    blocks: &'a [Block],
    tasks: Vec<Range<usize>>,
    codec: Codec,
    budget: Budget,
}

impl Tasks for FedRows<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(FnWorker(|task: usize, emit: &mut Emit| {
            let Some(blocks) = self.tasks.get(task).map(|blocks| &self.blocks[blocks.clone()]) else {
                return Ok(false);
            };
            for batch in groups(blocks, self.codec.types().len(), self.budget.batch_bytes()) {
                let batch = blocks[batch].iter().map(|block| self.inbox.take(block)).collect::<Result<_>>()?;
                decode(batch, &self.codec, &self.budget, emit)?;
            }
            Ok(true)
        }))
    }
}
