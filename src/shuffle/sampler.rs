//! An even sample of a stream of keys, of bounded size.

use arrow::array::UInt32Array;

use crate::data::Batch;
use crate::error::Result;

/// Keeps about one row in `stride`, in arrival order, and doubles the stride whenever it holds
/// more than `most_rows` or `most_bytes`.
#[derive(Clone)]
pub struct Sampler {
    kept: Vec<Batch>,
    kept_rows: usize,
    kept_bytes: usize,
    most_rows: usize,
    most_bytes: usize,
    stride: usize,
    /// Rows to pass over before the next is kept.
    skip: usize,
    random: u64,
}

impl Sampler {
    pub fn new(expected_rows: usize, most_rows: usize, most_bytes: usize) -> Self {
        let stride = expected_rows / most_rows + 1;
        Self { kept: Vec::new(), kept_rows: 0, kept_bytes: 0, most_rows, most_bytes, stride, skip: 0, random: 1 }
    }

    pub fn push(&mut self, keys: &Batch) -> Result<()> {
        let mut rows = Vec::new();
        while self.skip < keys.rows {
            rows.push(self.skip as u32);
            // Uneven gaps, so that keys with a period cannot hide in them.
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            self.skip += 1 + (self.random >> 33) as usize % (2 * self.stride - 1);
        }
        self.skip -= keys.rows;
        self.keep(keys, rows)?;
        self.shrink()
    }

    /// An empty sampler like this one, for one worker to fill with no lock.
    pub fn fork(&self) -> Self {
        Self { stride: self.stride, ..Self::new(0, self.most_rows, self.most_bytes) }
    }

    /// Moves the rows of a [`Sampler::fork`] here, so that every row that is kept stands for as many.
    pub fn absorb(&mut self, fork: &mut Self) -> Result<()> {
        while self.stride != fork.stride {
            if self.stride < fork.stride { self.halve()? } else { fork.halve()? }
        }
        self.kept.append(&mut fork.kept);
        self.kept_rows += std::mem::take(&mut fork.kept_rows);
        self.kept_bytes += std::mem::take(&mut fork.kept_bytes);
        self.shrink()?;
        fork.stride = self.stride;
        Ok(())
    }

    fn shrink(&mut self) -> Result<()> {
        while (self.kept_rows > self.most_rows || self.kept_bytes > self.most_bytes) && self.kept_rows > 1 {
            self.halve()?;
        }
        Ok(())
    }

    fn halve(&mut self) -> Result<()> {
        let all = self.sample()?;
        self.kept.clear();
        (self.kept_rows, self.kept_bytes, self.stride) = (0, 0, self.stride * 2);
        all.map_or(Ok(()), |all| self.keep(&all, (0..all.rows as u32).step_by(2).collect()))
    }

    fn keep(&mut self, keys: &Batch, rows: Vec<u32>) -> Result<()> {
        if !rows.is_empty() {
            let kept = keys.take(&UInt32Array::from(rows))?.plain().compact()?;
            self.kept_rows += kept.rows;
            self.kept_bytes += kept.bytes() + 256 * kept.columns.len();
            self.kept.push(kept);
        }
        Ok(())
    }

    /// `None` if no row has come.
    pub fn sample(&self) -> Result<Option<Batch>> {
        if self.kept.is_empty() { Ok(None) } else { Batch::concat(&self.kept).map(Some) }
    }
}
