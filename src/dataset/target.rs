//! Where a job writes, and what it does with the output that is there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::existing::Entry;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Refuses any.
    Create,
    /// Replaces all of it, if jobs wrote it.
    Overwrite,
    Append,
    /// Replaces the partitions that the job has rows for.
    OverwritePartitions,
    /// Replaces the files whose names the job writes again.
    OverwriteFiles,
}

impl Mode {
    /// Whether some of the existing output may stay.
    pub fn is_incremental(self) -> bool {
        !matches!(self, Self::Create | Self::Overwrite)
    }

    pub fn may_remove(self) -> bool {
        !matches!(self, Self::Create | Self::Append)
    }
}

/// A folder's files at some moment, with their versions.
pub type Snapshot = Arc<[Entry]>;

#[derive(Clone)]
pub struct Target {
    /// As the user wrote it.
    pub path: String,
    pub mode: Mode,
    /// If the job's query reads the folder, what was there before it did. Rows that came since must not be replaced.
    pub before_reading: Option<Snapshot>,
}
