//! Guards a statement that reads the folder that it writes, as a compaction does.
//!
//! It holds no lock while it runs. It notes the folder's files before it reads them, its commit refuses to replace
//! any that have changed since, and the statement then starts again.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::target::Snapshot;
use super::{journal, listing, local};
use crate::context::{Context, lock};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Input, Listing, Store};

/// Each follows another job's commit.
const MOST_RESTARTS: usize = 10;

/// What one statement has read of its own target.
#[derive(Debug, Default)]
pub struct RewriteGuard(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    target: Option<String>,
    before_reading: Option<(Snapshot, Context)>,
    restarts: usize,
}

impl RewriteGuard {
    /// Says where the statement writes, before it lists anything.
    pub fn set_target(&self, path: &str) {
        lock(&self.0).target = Some(path.into());
    }

    pub fn target(&self) -> Option<String> {
        lock(&self.0).target.clone()
    }

    /// Lists one of the statement's tables.
    pub fn list(&self, store: &Store, path: &str, context: &Context) -> Result<Listing> {
        let (state, listing) = (&mut *lock(&self.0), listing::list(store, path, context)?);
        match &state.target {
            Some(target) if state.before_reading.is_none() && reaches(&listing.inputs, target) => {
                state.before_reading = Some((super::snapshot(target, context)?, context.clone()));
                listing::list(store, path, context)
            }
            _ => Ok(listing),
        }
    }

    /// Whether these files are of the folder that the statement writes, which it must then list through [`Self::list`].
    pub fn guards(&self, inputs: &[Input]) -> bool {
        self.target().is_some_and(|target| reaches(inputs, &target))
    }

    /// The target's files from before the statement read it, if it did.
    pub fn before_reading(&self) -> Option<Snapshot> {
        lock(&self.0).before_reading.as_ref().map(|(snapshot, _)| snapshot.clone())
    }

    /// Ends a failed attempt. True if another job has changed the folder meanwhile, so that the next may succeed.
    pub fn was_overtaken(&self, error: &Error) -> bool {
        let state = &mut *lock(&self.0);
        let (Some(target), Some((before, context))) = (&state.target, state.before_reading.take()) else {
            return false;
        };
        let is_overtaken = matches!(error.kind(), ErrorKind::Data | ErrorKind::Io)
            && state.restarts < MOST_RESTARTS
            && super::snapshot(target, &context).is_ok_and(|now| now != before);
        state.restarts += usize::from(is_overtaken);
        is_overtaken
    }

    /// Ends the statement.
    pub fn reset(&self) {
        *lock(&self.0) = State::default();
    }
}

/// Whether some listed file is in the folder that `target` is, or is a partition of.
fn reaches(inputs: &[Input], target: &str) -> bool {
    let place = |path: &Path| match path.to_string_lossy().split_once("://") {
        Some((_, key)) => Some(PathBuf::from(key)),
        None => local::resolve(&path.join(".").to_string_lossy()).ok().filter(|folder| folder.is_dir()),
    };
    let Some(target) = place(Path::new(target)) else { return false };
    listing::roots_of(inputs).into_iter().filter_map(place).any(|root| root.starts_with(journal::root(&target)))
}
