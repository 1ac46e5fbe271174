//! What the coordinator tells a task and what the task answers, and how both travel as bytes.
//!
//! ```text
//! message = tag, length, bytes              two u32s
//! block   = feed, map, sequence, frame      three u32s, and a frame of segments
//! ```
//!
//! A task reads its [`Assignment`] tagged with its number, then blocks in any order, then an empty
//! message tagged [`LAST`]. It writes blocks tagged with their partitions, and then its [`Report`]
//! tagged [`LAST`]. Both ends are the same binary, so none of this outlives a job.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::counters::Counters;
use crate::error::{Details, Error, ErrorKind, Result};
use crate::job::{Exchange, Job, Share, StageId};
use crate::settings::Settings;
use crate::shuffle::{Ranges, SortColumn};
use crate::sink::{Receipt, Ticket};

pub const LAST: u32 = u32::MAX;
pub const BLOCK_HEADER_BYTES: usize = 12;

/// The work of a *round*: tasks that run one job, each on its own share of the input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub round: usize,
    pub tasks: usize,
    /// The number of its first task among all whose rows follow one another.
    pub first_task: usize,
    pub job: Job,
    /// The shuffle that the tasks reduce, and each one's share of it.
    pub shares: Option<(StageId, Vec<Share>)>,
    pub outlet: Outlet,
    #[serde(with = "by_name")]
    pub settings: Settings,
    /// Whether to spill to the executor's own folder, and not the settings'.
    pub uses_own_temp: bool,
    /// What relative paths start from.
    pub directory: PathBuf,
}

/// Where the rows of [`Job::output`] go.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Outlet {
    /// Through the exchange's combiner and numbering. Its own `map` is not used.
    Map { exchange: Box<Exchange>, reader: Reader, target: Target },
    /// Into files. Rows with no reducer's number go to the part with the task's.
    Parts(Box<Ticket>),
}

/// The stage whose counters a pipeline's reading adds to.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Reader {
    /// The rows are its map's output.
    Map(StageId),
    /// The rows have further to go before they are.
    Within(StageId),
    Nobody,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Target {
    Blocks {
        feed: usize,
        route: Route,
    },
    /// One block for the coordinator, of at most `rows` keys.
    Sample {
        keys: Vec<SortColumn>,
        rows: usize,
    },
    /// Only the rows of each bucket are reported.
    Count {
        keys: Vec<SortColumn>,
        ranges: Arc<Ranges>,
    },
}

/// Chooses each row's partition, which is a task of a later round.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Route {
    /// By a hash that is unrelated to the one that a task makes its buckets by, unless the partitions `are_reducers`.
    Hash {
        keys: Vec<usize>,
        partitions: usize,
        are_reducers: bool,
    },
    /// Neighbouring reducers share a partition. A row ends with its reducer's number.
    Numbered {
        reducers: usize,
        partitions: usize,
    },
    /// A row goes to all the `partitions` of its bucket.
    Ranges {
        keys: Vec<SortColumn>,
        ranges: Arc<Ranges>,
        partitions: Vec<Range<u16>>,
    },
    /// Neighbouring tasks share a partition.
    ByTask {
        tasks: usize,
        partitions: usize,
    },
    Coordinator,
}

/// How one task ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub round: usize,
    pub task: usize,
    pub outcome: Result<Done, Box<Details>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    /// The rows that reached a [`Target`].
    pub rows: usize,
    pub block_bytes: usize,
    /// Those of [`Target::Count`].
    pub bucket_rows: Vec<usize>,
    pub receipt: Option<Receipt>,
    pub stages: Vec<StageCounts>,
    pub notices: Vec<String>,
    pub peak_memory_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StageCounts {
    pub id: StageId,
    pub counters: Counters,
    /// The reducers that had rows, and their rows.
    pub partition_rows: Vec<(usize, u64)>,
    pub boundaries: Vec<String>,
}

/// Settings travel as `SET` would spell them.
mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::settings::{NAMES, Settings};

    pub fn serialize<S: Serializer>(settings: &Settings, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(NAMES.iter().filter_map(|name| Some((name, settings.get(name).ok()?))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Settings, D::Error> {
        let mut settings = Settings::default();
        for (name, value) in Vec::<(String, String)>::deserialize(deserializer)? {
            settings.set(&name, &value).map_err(de::Error::custom)?;
        }
        Ok(settings)
    }
}

/// It fails only for what cannot leave this process.
pub fn to_json(message: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(|cause| {
        Error::new(ErrorKind::Unsupported, format!("cannot run on a cluster: {cause}"))
            .with_hint("put piped data in a file that the executors can read, or run without the cluster")
    })
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|cause| Error::internal(format_args!("a cluster's message is wrong: {cause}")))
}

/// Writes one message, whose bytes are `slices` one after another.
pub fn write_message(out: &mut dyn Write, tag: u32, slices: &[&[u8]]) -> io::Result<()> {
    let length = u32::try_from(slices.iter().map(|slice| slice.len()).sum::<usize>()).map_err(io::Error::other)?;
    out.write_all([tag.to_le_bytes(), length.to_le_bytes()].as_flattened())?;
    slices.iter().try_for_each(|slice| out.write_all(slice))
}

pub fn read_message(input: &mut dyn Read) -> io::Result<(u32, Vec<u8>)> {
    let mut header = [[0; 4]; 2];
    input.read_exact(header.as_flattened_mut())?;
    let [tag, length] = header.map(u32::from_le_bytes);
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Ok((tag, bytes))
}

/// What orders a block among those that a task is fed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub feed: usize,
    pub map: usize,
    pub sequence: usize,
}

impl Label {
    pub fn header(self) -> [[u8; 4]; 3] {
        [self.feed, self.map, self.sequence].map(|number| (number as u32).to_le_bytes())
    }

    pub fn of(block: &[u8]) -> Result<Self> {
        let &[feed, map, sequence, ..] = block.as_chunks().0 else { return Err(damaged()) };
        let [feed, map, sequence] = [feed, map, sequence].map(|bytes| u32::from_le_bytes(bytes) as usize);
        Ok(Self { feed, map, sequence })
    }
}

pub fn damaged() -> Error {
    Error::io("read a block of rows from another task", &io::Error::other("its checksum is wrong"))
}
