//! What a file system and an object store each give a sink: a place to write unseen, and a commit.

use std::io;

use super::manifest::{Manifest, Part};
use crate::error::Result;
use crate::storage::output::Outlet;

/// Where files wait, unseen. Dropping it discards them.
pub trait Workspace: Send + Sync {
    /// `path` is relative to the folder.
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>>;
}

/// The workspace of the process that commits.
pub trait Destination: Workspace {
    /// What another process needs to open a [`Draft`].
    fn share(&self) -> String;

    /// Takes the files of a draft as its own.
    fn adopt(&self, draft: &str, parts: &[Part]) -> Result<()>;

    /// Puts the files, the manifest and `_SUCCESS` in place of what is there.
    fn publish(&self, manifest: &Manifest) -> Result<()>;
}

/// The workspace of one run of a task.
pub trait Draft: Workspace {
    /// Leaves the files to the destination, and returns what it needs to adopt them.
    fn hand_over(&self) -> Result<String>;
}
