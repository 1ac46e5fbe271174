//! The functions that depend only on a row's place in its partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::Int64Type;

use super::frame::Frames;
use super::{Function, Page};
use crate::error::{Error, Result};
use crate::expr::{Expr, Program};

/// Calls `next` with whether each row starts a partition, and whether it starts a group of peers.
fn count(page: &Page, mut next: impl FnMut(bool, bool) -> i64) -> Result<ArrayRef> {
    let marks = page.marked.partition_starts.iter().zip(&page.marked.peer_starts);
    Ok(Arc::new(Int64Array::from_iter_values(marks.map(|(partition, peers)| next(partition, peers)))))
}

impl Page<'_> {
    /// The rows of a partition that come before this position.
    fn rank(&self, position: usize, partition: &Range<usize>) -> usize {
        self.outside.rows_before + position - partition.start
    }

    fn size(&self, partition: &Range<usize>) -> usize {
        self.outside.rows_before + partition.len() + self.outside.rows_after
    }
}

/// Like the two that follow, it holds the result of the row before, and reads only a page's marks.
#[derive(Default)]
pub struct RowNumber(i64);

impl Function for RowNumber {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        count(page, |starts_partition, _| {
            self.0 = if starts_partition { page.outside.rows_before as i64 } else { self.0 } + 1;
            self.0
        })
    }
}

#[derive(Default)]
pub struct Rank {
    row_number: i64,
    rank: i64,
}

impl Function for Rank {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        count(page, |starts_partition, starts_peers| {
            self.row_number = if starts_partition { page.outside.rows_before as i64 } else { self.row_number } + 1;
            self.rank = if starts_peers { self.row_number } else { self.rank };
            self.rank
        })
    }
}

#[derive(Default)]
pub struct DenseRank(i64);

impl Function for DenseRank {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        count(page, |starts_partition, starts_peers| {
            self.0 = if starts_partition { page.outside.peer_groups_before as i64 } else { self.0 }
                + i64::from(starts_peers);
            self.0
        })
    }
}

pub struct PercentRank;

impl Function for PercentRank {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        let rows = page.partitions.iter().zip(page.peers);
        let shares = rows.map(|(all, peers)| page.rank(peers.start, all) as f64 / (page.size(all) - 1).max(1) as f64);
        Ok(Arc::new(Float64Array::from_iter_values(shares)))
    }
}

pub struct CumeDist;

impl Function for CumeDist {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        let rows = page.partitions.iter().zip(page.peers);
        let shares = rows.map(|(all, peers)| page.rank(peers.end, all) as f64 / page.size(all) as f64);
        Ok(Arc::new(Float64Array::from_iter_values(shares)))
    }
}

pub struct Ntile(Program);

impl Ntile {
    pub fn new(buckets: &Expr) -> Result<Self> {
        Program::new(buckets).map(Self)
    }
}

impl Function for Ntile {
    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        let buckets = self.0.evaluate(&page.marked.rows)?;
        let rows = buckets.as_primitive::<Int64Type>().iter().zip(page.partitions).zip(page.first..);
        let tiles = rows.map(|((buckets, all), position)| match buckets {
            Some(buckets @ ..=0) => Err(Error::data(format!("ntile needs at least one bucket, not {buckets}"))),
            buckets => {
                Ok(buckets.map(|buckets| bucket(page.rank(position, all), page.size(all), buckets as usize) as i64 + 1))
            }
        });
        Ok(Arc::new(tiles.collect::<Result<Int64Array>>()?))
    }
}

/// The rows that are left over go to the first buckets, one each.
fn bucket(row: usize, rows: usize, buckets: usize) -> usize {
    let (size, larger) = (rows / buckets, rows % buckets);
    if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size }
}
