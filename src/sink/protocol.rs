//! What the runtime and a sink expect of each other.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::data::{Batch, Order, Scalar, Value};
use crate::error::Result;
use crate::memory::KIB;

/// Takes a job's rows. Workers encode and write them in parallel, and the runtime places the chunks one at
/// a time, in order. A sink that is dropped before [`Sink::commit`] leaves nothing behind.
pub trait Sink: Send + Sync {
    /// Called once, before any encoder is made.
    fn begin(&self, layout: &Layout) -> Result<()>;

    fn encoder(&self) -> Box<dyn Encoder + '_>;

    /// Makes the output whole and visible. `parts` has an entry for each part, or none if
    /// [`Layout::sort_keys`] is empty.
    fn commit(&self, parts: &[KeyRange]) -> Result<()>;

    /// Whether the query may start again into a new sink, as it may until some output has left for good.
    fn can_restart(&self) -> bool {
        true
    }
}

/// One worker's way into a [`Sink`].
pub trait Encoder {
    /// Takes rows of one part. Over the whole output, part numbers never fall; under `PARTITION_BY`,
    /// each folder's rows come together, and part numbers never fall within a folder.
    fn push(&mut self, part: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()>;

    /// Gives up the rows that are held back, since the next ones may not follow them.
    fn flush(&mut self, emit: &mut EmitChunk) -> Result<()>;
}

pub type EmitChunk<'a> = dyn FnMut(Chunk) -> Result<()> + 'a;

/// Work that any thread may do, at any time before the commit.
pub type PendingWrite = Box<dyn FnOnce() -> Result<()> + Send>;

/// Encoded rows that wait for their turn.
pub struct Chunk {
    /// The memory that they hold meanwhile.
    pub bytes: usize,
    place: Box<dyn FnOnce() -> Result<Option<PendingWrite>> + Send>,
}

impl Chunk {
    /// A chunk that does all of its work in its turn.
    pub fn in_order(bytes: usize, write: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self::reserving(bytes, || write().map(|()| None))
    }

    /// A chunk that may only reserve a place in its turn, and return the write that fills it.
    pub fn reserving(bytes: usize, place: impl FnOnce() -> Result<Option<PendingWrite>> + Send + 'static) -> Self {
        Self { bytes, place: Box::new(place) }
    }

    /// Takes its turn.
    pub fn place(self) -> Result<Option<PendingWrite>> {
        (self.place)()
    }

    /// Takes its turn, and does what is left too.
    pub fn write(self) -> Result<()> {
        self.place()?.map_or(Ok(()), |write| write())
    }
}

/// How the rows are divided and ordered.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// A folder gets this many files, even if some have no rows.
    pub parts: usize,
    /// As in the profile: `hash`, `range`, `custom`, `single`, or `none` for a map-only job.
    pub partitioner: String,
    /// The order within each part.
    pub sort_keys: Vec<SortedBy>,
    /// For the partitioner `hash`, if its keys are all output columns.
    pub hashed_by: Option<HashedBy>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HashedBy {
    /// Names the hash and its version, since folders outlive releases.
    pub function: String,
    pub columns: Vec<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SortedBy {
    /// The key, in SQL.
    pub text: String,
    /// The output column that holds the key, if one does.
    pub column: Option<usize>,
    pub order: Order,
}

/// The first and last sort keys of a part. Both are empty if it has no rows.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KeyRange {
    pub first: Vec<Scalar>,
    pub last: Vec<Scalar>,
}

impl KeyRange {
    /// Every part's keys are held until the commit, so long ones are cut.
    const MOST_VALUE_BYTES: usize = KIB;

    /// Whether a value of this key may have been cut.
    pub fn may_be_cut(key: &[Scalar]) -> bool {
        key.iter().any(|scalar| match &scalar.value {
            Value::Text(text) => text.len() + char::MAX.len_utf8() > Self::MOST_VALUE_BYTES,
            Value::Blob(bytes) => bytes.len() == Self::MOST_VALUE_BYTES,
            _ => false,
        })
    }

    /// One row of these key columns.
    pub fn key<'a>(columns: impl Iterator<Item = (&'a ArrayRef, &'a DataType)>, row: usize) -> Vec<Scalar> {
        let cut = |value| match value {
            Value::Text(text) => Value::Text(text[..text.floor_char_boundary(Self::MOST_VALUE_BYTES)].into()),
            Value::Blob(bytes) => Value::Blob(bytes[..bytes.len().min(Self::MOST_VALUE_BYTES)].into()),
            other => other,
        };
        columns.map(|(column, data_type)| Scalar::new(cut(Value::at(column, row)), data_type.clone())).collect()
    }
}
