//! What a file system and an object store each give a folder's sink: a place to write unseen, and a commit.

use std::io;

use super::manifest::{Manifest, Part};
use crate::error::Result;
use crate::storage::output::Outlet;

/// Where files wait, unseen. Dropping it discards them. Paths are relative to the job's target.
pub trait StagedFiles: Send + Sync {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>>;

    /// Whether an open file takes so little memory that each worker may have some.
    fn are_cheap(&self) -> bool;
}

/// The files of the process that commits.
pub trait Committer: StagedFiles {
    /// What another process needs to open a [`TaskOutput`].
    fn share(&self) -> String;

    /// Takes a task's files as its own.
    fn adopt(&self, output: &str, parts: &[Part]) -> Result<()>;

    /// Gives a closed file another name. False where a name is final.
    fn rename(&self, from: &str, to: &str) -> Result<bool>;

    /// Makes the files visible. `job` describes them as if nothing else were there.
    fn commit(&self, job: Manifest) -> Result<()>;
}

/// The files of one run of a task.
pub trait TaskOutput: StagedFiles {
    /// Leaves the files to the committer, and returns what it needs to adopt them.
    fn hand_over(&self) -> Result<String>;
}
