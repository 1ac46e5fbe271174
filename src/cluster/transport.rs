//! What mrsql needs of a cluster: that it runs tasks, shuffles their blocks, and runs them again if they are lost.

use serde::Serialize;

use crate::error::Result;

/// Tasks that run only when they, or the tasks that they feed, are asked for.
#[derive(Debug, Clone, Serialize)]
pub struct Round {
    pub id: usize,
    pub tasks: usize,
    /// The rounds whose blocks are shuffled to its tasks, by partition.
    pub inputs: Vec<usize>,
    /// The feeds whose blocks every task gets.
    pub attachments: Vec<usize>,
    /// Whether its blocks may be asked for more than once.
    pub is_kept: bool,
    pub needs_credentials: bool,
    #[serde(skip)]
    pub assignment: Vec<u8>,
}

/// Those of a task's blocks that end past `start` and no later than `end`, counting their bytes from its first.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Window {
    pub task: usize,
    pub start: usize,
    pub end: usize,
}

pub enum Event {
    /// Nothing has happened for a moment.
    Waiting,
    /// From a task of any round. One that is run again may report again.
    Report(Vec<u8>),
    /// A task's blocks come in order.
    Block { task: usize, bytes: Vec<u8> },
}

pub trait Transport: Send {
    /// Adds a block to a feed that no declared round has among its attachments yet.
    fn attach(&mut self, feed: usize, block: &[u8]) -> Result<()>;

    fn declare(&mut self, round: Round) -> Result<()>;

    /// Runs the windows' tasks, and first all that feed them. An error from `watch` stops them.
    fn collect(&mut self, round: usize, windows: &[Window], watch: &mut dyn FnMut(Event) -> Result<()>) -> Result<()>;

    /// Frees all rounds and attachments.
    fn forget(&mut self);
}
