//! A chunk's split-block Bloom filter. Its hashes wait for the chunk's end, which settles the filter's size.

use parquet::bloom_filter::Sbbf;
use twox_hash::XxHash64;

use crate::error::{Error, Result};

pub struct Hashes {
    hashes: Vec<u64>,
    false_positive_ratio: f64,
}

impl Hashes {
    pub fn new(false_positive_ratio: f64) -> Self {
        Self { hashes: Vec::new(), false_positive_ratio }
    }

    /// Takes a value in its plain encoding, without a length before it.
    pub fn add(&mut self, value: &[u8]) {
        let hash = XxHash64::oneshot(0, value);
        if self.hashes.last() != Some(&hash) {
            self.hashes.push(hash);
        }
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.hashes[..])
    }

    /// The filter with its header. It starts large enough for distinct values, and shrinks if many were equal.
    pub fn take_filter(&mut self) -> Result<Vec<u8>> {
        let count = self.hashes.len().max(1) as u64;
        let mut filter = Sbbf::new_with_ndv_fpp(count, self.false_positive_ratio).map_err(Error::internal)?;
        std::mem::take(&mut self.hashes).into_iter().for_each(|hash| filter.insert_hash(hash));
        filter.fold_to_target_fpp(self.false_positive_ratio);
        let mut bytes = Vec::new();
        filter.write(&mut bytes).map_err(Error::internal)?;
        Ok(bytes)
    }
}
