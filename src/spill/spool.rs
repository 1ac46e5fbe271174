//! Batches kept in order, to be read again: in memory up to a limit, and on disk past it.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use arrow::buffer::Buffer;

use super::frame;
use super::segment::Codec;
use crate::context::{Context, lock};
use crate::data::{Batch, Emit, Tasks, Worker, plain};
use crate::error::Result;
use crate::memory::Lease;
use crate::storage::spill::SpillFile;

/// What a batch in memory costs beyond its buffers, for each column.
const COLUMN_OVERHEAD_BYTES: usize = 256;

/// A list of batches that only grows. It holds at most the bytes that it was given or could lease, and a few
/// words for each batch on disk. A clone shares the batches so far, and neither sees what the other is given later.
#[derive(Debug, Clone)]
pub struct Spool {
    entries: Vec<Entry>,
    rows: usize,
    bytes: usize,
    held_bytes: usize,
    memory_bytes: usize,
    /// What its leases must leave of the pool, if it takes any.
    spare_bytes: Option<usize>,
    file: SpoolFile,
    context: Context,
}

/// A spill file for one spool or for many, which is open while any of their batches is in it.
#[derive(Debug, Clone, Default)]
pub struct SpoolFile {
    open: Arc<Mutex<Weak<SpillFile>>>,
    /// Whether it may outlast a spool, which must then give its bytes back.
    is_shared: bool,
}

/// A batch that is ready for its place in a spool.
#[derive(Debug, Clone)]
pub struct Entry {
    rows: usize,
    bytes: usize,
    stored: Arc<Stored>,
}

#[derive(Debug)]
enum Stored {
    Memory {
        batch: Batch,
        lease: Option<Lease>,
    },
    /// One frame.
    Disk {
        file: Arc<SpillFile>,
        place: Range<u64>,
        codec: Codec,
        is_shared: bool,
    },
}

impl Drop for Stored {
    fn drop(&mut self) {
        if let Self::Disk { file, place, is_shared: true, .. } = self {
            file.release(place.clone());
        }
    }
}

impl SpoolFile {
    /// For spools that come and go, such as a session's tables, so that they need one descriptor in all.
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    fn open(&self, context: &Context) -> Result<Arc<SpillFile>> {
        let mut open = lock(&self.open);
        let known = open.upgrade().filter(|file| file.is_own() && file.folder() == context.settings.temp_directory);
        let file = known.map_or_else(|| SpillFile::create(context).map(Arc::new), Ok)?;
        *open = Arc::downgrade(&file);
        Ok(file)
    }
}

fn held_bytes(batch: &Batch) -> usize {
    batch.columns.iter().map(|column| column.get_buffer_memory_size() + COLUMN_OVERHEAD_BYTES).sum()
}

impl Spool {
    pub fn new(context: &Context, memory_bytes: usize) -> Self {
        let (entries, file, context) = (Vec::new(), SpoolFile::default(), context.clone());
        Self { entries, rows: 0, bytes: 0, held_bytes: 0, memory_bytes, spare_bytes: None, file, context }
    }

    /// Past its own bytes, it leases more while that leaves `spare_bytes` of the pool.
    pub fn leasing(self, spare_bytes: usize) -> Self {
        Self { spare_bytes: Some(spare_bytes), ..self }
    }

    /// Later batches spill to `file`, and count in `context`.
    pub fn spilling_to(self, file: &SpoolFile, context: &Context) -> Self {
        Self { file: file.clone(), context: context.clone(), ..self }
    }

    /// Appends a batch, unless it has no rows. A coded column may come back plain.
    pub fn push(&mut self, batch: Batch) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        let batch = batch.compact()?;
        let entry = match self.held_bytes + held_bytes(&batch) {
            bytes if bytes <= self.memory_bytes => {
                self.held_bytes = bytes;
                Entry { rows: batch.rows, bytes: batch.bytes(), stored: Stored::Memory { batch, lease: None }.into() }
            }
            _ => self.store(batch)?,
        };
        self.append(entry);
        Ok(())
    }

    /// Leases memory for a batch, or spills it. Many threads can do this at once, and append the entries later.
    pub fn store(&self, batch: Batch) -> Result<Entry> {
        let batch = batch.compact()?;
        let (rows, bytes) = (batch.rows, batch.bytes());
        let stored = match self.spare_bytes.and_then(|spare| self.context.pool.lease(held_bytes(&batch), spare)) {
            Some(lease) => Stored::Memory { batch, lease: Some(lease) },
            None => {
                let types = batch.columns.iter().map(|column| plain(&column.slice(0, 0)).data_type().clone());
                let (codec, file, mut framed) =
                    (Codec::portable(types.collect()), self.file.open(&self.context)?, vec![]);
                frame::append(&mut framed, &[&codec.encode(&batch)?], false);
                let place = file.append(&framed, rows, &self.context)?;
                Stored::Disk { file, place, codec, is_shared: self.file.is_shared }
            }
        };
        Ok(Entry { rows, bytes, stored: stored.into() })
    }

    pub fn append(&mut self, entry: Entry) {
        self.rows += entry.rows;
        self.bytes += entry.bytes;
        self.entries.push(entry);
    }

    /// Sets how many more bytes it may hold in memory.
    pub fn allow(&mut self, more_bytes: usize) {
        self.memory_bytes = self.held_bytes + more_bytes;
    }

    /// The number of batches.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The [`Batch::bytes`] of all batches, wherever they are.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory that the batches take, leases aside.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// What they have of the pool.
    pub fn leased_bytes(&self) -> usize {
        let leased = |entry: &Entry| {
            if let Stored::Memory { lease, .. } = &*entry.stored { lease.as_ref() } else { None }.map(Lease::bytes)
        };
        self.entries.iter().filter_map(leased).sum()
    }

    pub fn get(&self, index: usize) -> Result<Batch> {
        match &*self.entries[index].stored {
            Stored::Memory { batch, .. } => Ok(batch.clone()),
            Stored::Disk { file, place, codec, .. } => {
                codec.decode(&frame::open(&Buffer::from_vec(file.read(place.clone())?)).ok_or_else(|| file.damaged())?)
            }
        }
    }

    /// Some columns of the batches so far. A task is as many batches as reach `task_bytes`, and at least one.
    pub fn tasks(&self, columns: Vec<usize>, task_bytes: usize) -> Box<dyn Tasks> {
        let mut ranges = Vec::new();
        let (mut start, mut bytes) = (0, 0);
        for (index, entry) in self.entries.iter().enumerate() {
            bytes += entry.bytes;
            if bytes >= task_bytes || index + 1 == self.len() {
                ranges.push(start..index + 1);
                (start, bytes) = (index + 1, 0);
            }
        }
        Box::new(SpoolTasks { spool: self.clone(), columns, ranges })
    }
}

struct SpoolTasks {
    spool: Spool,
    columns: Vec<usize>,
    ranges: Vec<Range<usize>>,
}

impl Tasks for SpoolTasks {
    fn count(&self) -> Option<usize> {
        Some(self.ranges.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &SpoolTasks {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let Some(batches) = self.ranges.get(task) else { return Ok(false) };
        for index in batches.clone() {
            emit(self.spool.get(index)?.select(&self.columns))?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, DictionaryArray, Int32Array, ListArray, NullArray, StringViewArray};
    use arrow::datatypes::Int32Type;

    use super::*;
    use crate::memory::MIB;

    fn batch(number: i32) -> Batch {
        let words = Arc::new(StringViewArray::from(vec![format!("a text longer than a view, {number}"), "b".into()]));
        let lists = [None, Some(vec![Some(number), None]), Some(vec![])];
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from(vec![Some(0), Some(number), None])),
            Arc::new(DictionaryArray::new(Int32Array::from(vec![Some(1), None, Some(0)]), words)),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
            Arc::new(NullArray::new(3)),
        ];
        Batch::new(columns, 3).slice(1, 2)
    }

    #[test]
    fn batches_come_back_in_order_from_memory_and_disk() {
        let context = Context::for_test(MIB);
        let mut spool = Spool::new(&context, 8000);
        (0..20).for_each(|number| spool.push(batch(number)).unwrap());
        assert!((1..=8000).contains(&spool.held_bytes()) && context.counters.spilled_records.get() > 0);

        let tasks = spool.tasks(vec![0, 1, 2, 3], 3 * batch(0).bytes());
        let (mut seen, mut task) = (Vec::new(), 0);
        while tasks
            .worker()
            .run(task, &mut |batch| {
                seen.push(batch.plain().columns);
                Ok(())
            })
            .unwrap()
        {
            task += 1;
        }
        assert_eq!(tasks.count(), Some(task));
        assert_eq!(seen, (0..20).map(|number| batch(number).plain().columns).collect::<Vec<_>>());
    }

    #[test]
    fn a_clone_is_a_snapshot() {
        let mut spool = Spool::new(&Context::for_test(MIB), 0);
        spool.push(batch(1)).unwrap();
        let mut other = spool.clone();
        spool.push(batch(2)).unwrap();
        other.push(batch(3)).unwrap();
        assert_eq!(spool.get(1).unwrap().plain().columns, batch(2).plain().columns);
        assert_eq!(other.get(1).unwrap().plain().columns, batch(3).plain().columns);
    }
}
