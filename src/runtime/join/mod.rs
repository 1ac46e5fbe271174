//! Hash joins: against a broadcast table in a map task, or of one partition in a reducer.

use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::job::JoinSpec;

/// Emits one side of a partition, in the same order every time.
pub type Replay<'a> = dyn Fn(&mut Emit) -> Result<()> + 'a;

/// The right side of a join, which all workers probe together.
pub struct JoinTable;

impl JoinTable {
    /// The most that building a table holds, the input's `bytes` included.
    pub fn bytes_for(rows: usize, bytes: usize) -> usize {
        2 * bytes + 48 * rows
    }

    pub fn build(_: &JoinSpec, _: Vec<Batch>, _: &Context) -> Result<Self> {
        Err(Error::unsupported("a join"))
    }

    /// One worker's step from left batches to joined ones. It holds no rows back.
    pub fn prober(&self) -> Result<Box<dyn Operator + '_>> {
        Err(Error::unsupported("a join"))
    }

    /// Emits the right rows that had to wait until every left row was probed.
    pub fn finish(&self, _: &mut Emit) -> Result<()> {
        Ok(())
    }

    /// Predicates that every left row of use passes, each on one left column, by position.
    pub fn hints(&self) -> Vec<(usize, Expr)> {
        Vec::new()
    }
}

/// Joins one partition within the operator's share of memory.
pub fn join_piece(_: &JoinSpec, _: &Replay, _: &Replay, _: &Context, _: &mut Emit) -> Result<()> {
    Err(Error::unsupported("a join"))
}
