//! Batches kept in order, to be read again: in memory up to a limit, and on disk past it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::context::Context;
use crate::data::{Batch, Emit, Tasks, Worker};
use crate::error::Result;
use crate::storage::spill::SpillFile;

/// What a batch in memory costs beyond its buffers, for each column.
const COLUMN_OVERHEAD_BYTES: usize = 256;

/// A list of batches that only grows. It holds at most the bytes that it was given, and a few words for
/// each batch on disk. A clone shares the batches so far, and neither sees what the other is given later.
#[derive(Debug, Clone)]
pub struct Spool {
    entries: Vec<Entry>,
    rows: usize,
    bytes: usize,
    held_bytes: usize,
    memory_bytes: usize,
    file: Option<Arc<SpillFile>>,
    context: Context,
}

#[derive(Debug, Clone)]
struct Entry {
    bytes: usize,
    place: Place,
}

#[derive(Debug, Clone)]
enum Place {
    Memory(Batch),
    /// An Arrow IPC stream of one batch.
    Disk {
        file: Arc<SpillFile>,
        offset: u64,
        length: usize,
        checksum: u32,
    },
}

impl Spool {
    pub fn new(context: &Context, memory_bytes: usize) -> Self {
        let context = context.clone();
        Self { entries: Vec::new(), rows: 0, bytes: 0, held_bytes: 0, memory_bytes, file: None, context }
    }

    /// Appends a batch, unless it has no rows. A coded column may come back plain.
    pub fn push(&mut self, batch: Batch) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        let batch = batch.compact()?;
        let (rows, bytes) = (batch.rows, batch.bytes());
        let held_bytes: usize =
            batch.columns.iter().map(|column| column.get_buffer_memory_size() + COLUMN_OVERHEAD_BYTES).sum();
        let place = if held_bytes <= self.memory_bytes - self.held_bytes {
            self.held_bytes += held_bytes;
            Place::Memory(batch)
        } else {
            self.spill(batch, held_bytes)?
        };
        self.entries.push(Entry { bytes, place });
        self.rows += rows;
        self.bytes += bytes;
        Ok(())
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

    /// The memory that the batches take.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn get(&self, index: usize) -> Result<Batch> {
        match &self.entries[index].place {
            Place::Memory(batch) => Ok(batch.clone()),
            Place::Disk { file, offset, length, checksum } => {
                let mut bytes = MutableBuffer::from_len_zeroed(*length);
                file.read_at(&mut bytes, *offset)?;
                if crc32fast::hash(&bytes) != *checksum {
                    return Err(file.damaged());
                }
                let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?.ok_or_else(|| file.damaged())?;
                Ok(Batch::new(batch.columns().to_vec(), batch.num_rows()))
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

    fn spill(&mut self, batch: Batch, expected_bytes: usize) -> Result<Place> {
        let fields = batch.columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        let mut writer = StreamWriter::try_new(Vec::with_capacity(expected_bytes), &schema)?;
        writer.write(&RecordBatch::try_new_with_options(schema, batch.columns, &options)?)?;
        let bytes = writer.into_inner()?;
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(SpillFile::create(&self.context)?)).clone(),
        };
        let offset = file.append(&bytes, batch.rows)?;
        Ok(Place::Disk { file, offset, length: bytes.len(), checksum: crc32fast::hash(&bytes) })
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
