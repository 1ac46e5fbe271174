//! Hadoop's counters, and the profile that reports them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// How many counters a stage's scripts may have.
pub(crate) const MOST_SCRIPT_COUNTERS: usize = 1000;

/// What one query did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// Wall-clock time.
    pub seconds: f64,
    /// The peak resident set of the whole process, up to the query's end.
    pub peak_memory_bytes: u64,
    /// The stages, in running order.
    pub stages: Vec<StageProfile>,
}

/// What one stage did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageProfile {
    /// `hash`, `range`, `custom`, `single`, or `none` for a map-only stage.
    pub partitioner: String,
    /// The number of reducers.
    pub reducers: usize,
    /// Each reducer's input rows.
    pub partition_rows: Vec<u64>,
    /// The stage's counters.
    pub counters: Counters,
    /// Its place in the job.
    #[serde(skip)]
    pub(crate) id: usize,
    #[serde(skip)]
    pub(crate) map_seconds: f64,
    #[serde(skip)]
    pub(crate) reduce_seconds: f64,
    /// The first key of each reducer but the first, for a range partitioner.
    #[serde(skip)]
    pub(crate) boundaries: Vec<String>,
}

/// A count that many workers add to.
#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn raise_to(&self, amount: usize) {
        self.0.fetch_max(amount as u64, Relaxed);
    }

    pub fn set(&self, amount: usize) {
        self.0.store(amount as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A stage's counters. All are counted, none estimated.
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
            /// What scripts have reported, each under `group.name`.
            #[serde(flatten)]
            pub scripts: BTreeMap<String, i64>,
        }

        /// [`Counters`] while a stage runs.
        #[derive(Debug, Default)]
        pub(crate) struct LiveCounters {
            $(pub $name: Count,)*
            scripts: Mutex<BTreeMap<String, i64>>,
        }

        impl Counters {
            pub(crate) fn named(&self) -> Vec<(&str, i128)> {
                let reported = self.scripts.iter().map(|(name, &count)| (name.as_str(), count.into()));
                [$((stringify!($name), self.$name.into()),)*].into_iter().chain(reported).collect()
            }
        }

        impl LiveCounters {
            pub fn read(&self) -> Counters {
                let scripts = self.scripts.lock().unwrap_or_else(PoisonError::into_inner).clone();
                Counters { $($name: self.$name.get(),)* scripts }
            }
        }
    };
}

counters! {
    /// Rows that the map tasks read.
    map_input_records,
    /// Rows that the map tasks produced, before any combiner.
    map_output_records,
    /// Rows that entered a combiner.
    combine_input_records,
    /// Rows that left a combiner.
    combine_output_records,
    /// Rows that reached the reducers.
    reduce_input_records,
    /// Rows that the reducers produced.
    reduce_output_records,
    /// Bytes of map output handed to the reducers.
    shuffle_bytes,
    /// Rows written to spill files, once for each time that they were.
    spilled_records,
    /// Bytes written to spill files.
    spilled_bytes,
    /// The most merges that any row went through.
    merge_passes,
}

impl Counters {
    pub(crate) fn add_reported(&mut self, other: &Self) {
        for (name, amount) in &other.scripts {
            let count = self.scripts.entry(name.clone()).or_default();
            *count = count.saturating_add(*amount);
        }
    }
}

impl LiveCounters {
    /// Adds to a script's counter. False if that would be one too many.
    pub fn report(&self, name: String, amount: i64) -> bool {
        let mut scripts = self.scripts.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = scripts.len() < MOST_SCRIPT_COUNTERS || scripts.contains_key(&name);
        if has_room {
            let count = scripts.entry(name).or_default();
            *count = count.saturating_add(amount);
        }
        has_room
    }
}
