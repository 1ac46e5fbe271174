//! Runs GROUP BY: the combiner on the map side, and the reducers.

use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::job::Grouping;

pub struct Combiner;
pub struct PieceReducer;
pub struct SortedReducer;

/// The one row of a grouping that has no keys and got no rows.
pub fn empty_result(_: &Grouping) -> Result<Batch> {
    Err(Error::unsupported("aggregation"))
}

impl Combiner {
    pub fn new(_: &Grouping, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

impl PieceReducer {
    pub fn new(_: &Grouping, _: &Context) -> Result<Self> {
        Ok(Self)
    }

    pub fn reduce(&mut self, _piece: Batch, _: &mut Emit) -> Result<()> {
        Err(Error::unsupported("aggregation"))
    }
}

impl SortedReducer {
    pub fn new(_: &Grouping, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

impl Operator for Combiner {
    fn push(&mut self, _: Batch, _: &mut Emit) -> Result<()> {
        Err(Error::unsupported("aggregation"))
    }

    fn flush(&mut self, _: &mut Emit) -> Result<()> {
        Ok(())
    }
}

impl Operator for SortedReducer {
    fn push(&mut self, _: Batch, _: &mut Emit) -> Result<()> {
        Err(Error::unsupported("aggregation"))
    }

    fn flush(&mut self, _: &mut Emit) -> Result<()> {
        Ok(())
    }
}
