//! Approximate aggregates of bounded size. A sketch depends on the set of its rows alone, not on
//! their order or on how they were merged, so threads and memory cannot change a result.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;

use super::call::Quantiles;
use super::custom::Aggregate;
use super::holistic;
use super::words::{self, Words};
use crate::data::hash::hash_rows;
use crate::error::Result;

const REGISTER_BITS: u32 = 12;
const REGISTERS: usize = 1 << REGISTER_BITS;
/// As many hashes as take the room of the registers.
const MOST_HASHES: usize = REGISTERS / 8;
const MOST_BUCKETS: usize = 2048;

/// `approx_count_distinct`: the distinct hashes while they are few, then a HyperLogLog.
pub struct DistinctCounter;

/// One of the two is empty.
#[derive(Default)]
pub struct DistinctSketch {
    /// Sorted.
    hashes: Vec<u64>,
    registers: Vec<u8>,
}

impl DistinctSketch {
    fn add(&mut self, hash: u64) {
        if !self.registers.is_empty() {
            let register = &mut self.registers[hash as usize % REGISTERS];
            *register = (hash.leading_zeros().min(64 - REGISTER_BITS) as u8 + 1).max(*register);
        } else if let Err(at) = self.hashes.binary_search(&hash) {
            self.hashes.insert(at, hash);
            if self.hashes.len() > MOST_HASHES {
                self.use_registers();
            }
        }
    }

    fn use_registers(&mut self) {
        self.registers.resize(REGISTERS, 0);
        std::mem::take(&mut self.hashes).into_iter().for_each(|hash| self.add(hash));
    }

    /// Ertl's estimator, which needs no table of biases.
    fn estimate(&self) -> i64 {
        if self.registers.is_empty() {
            return self.hashes.len() as i64;
        }
        let size = REGISTERS as f64;
        let empty = self.registers.iter().filter(|&&rank| rank == 0).count() as f64 / size;
        let correction = empty + (1..31).map(|k| empty.powi(1 << k) * 2f64.powi(k - 1)).sum::<f64>();
        let filled: f64 = self.registers.iter().filter(|&&rank| rank > 0).map(|&rank| 0.5f64.powi(rank.into())).sum();
        (size * size / (2.0 * std::f64::consts::LN_2) / (size * correction + filled)).round() as i64
    }
}

impl Aggregate for DistinctCounter {
    type State = DistinctSketch;

    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn update(&self, states: &mut [DistinctSketch], groups: &[usize], args: &[ArrayRef]) -> Result<()> {
        let mut hashes = Vec::new();
        hash_rows(args, groups.len(), &mut hashes);
        // The partition hash spreads keys evenly, but a sketch needs bits that look random.
        let stir = |hash: u64| (hash ^ hash >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        groups.iter().zip(hashes).map(|(group, hash)| (group, stir(stir(hash)))).for_each(|(&group, hash)| {
            states[group].add(hash ^ hash >> 32);
        });
        Ok(())
    }

    fn merge(&self, state: &mut DistinctSketch, later: DistinctSketch) -> Result<()> {
        if !later.registers.is_empty() {
            state.use_registers();
            state.registers.iter_mut().zip(later.registers).for_each(|(rank, other)| *rank = other.max(*rank));
        }
        later.hashes.into_iter().for_each(|hash| state.add(hash));
        Ok(())
    }

    fn finish(&self, states: Vec<DistinctSketch>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(DistinctSketch::estimate))))
    }

    fn heap_bytes(&self, state: &DistinctSketch) -> usize {
        8 * state.hashes.capacity() + state.registers.capacity()
    }

    /// The registers have one byte after them, so that the length tells the two forms apart.
    fn encode(&self, state: &DistinctSketch, bytes: &mut Vec<u8>) {
        bytes.extend(state.hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        bytes.extend(state.registers.iter().chain(state.registers.first()));
    }

    fn decode(&self, bytes: &[u8]) -> Result<DistinctSketch> {
        Ok(match bytes.as_chunks() {
            (hashes, []) => DistinctSketch {
                hashes: hashes.iter().copied().map(u64::from_le_bytes).collect(),
                registers: Vec::new(),
            },
            _ => DistinctSketch { hashes: Vec::new(), registers: bytes[..bytes.len() - 1].to_vec() },
        })
    }
}

/// `approx_quantile`, for a type that [`Words::suit`].
pub struct QuantileEstimator {
    pub quantiles: Quantiles,
    pub input: DataType,
}

/// Counts words by their bits above `shift`, which is the least that leaves at most
/// [`MOST_BUCKETS`] in use. So few distinct values are counted exactly, and outliers cost little.
#[derive(Default, Clone)]
pub struct Histogram {
    shift: u32,
    /// Each one's least word, greatest word and count. They are in order and apart once settled.
    buckets: Vec<[i64; 3]>,
}

impl Histogram {
    fn add(&mut self, bucket: [i64; 3]) {
        self.buckets.push(bucket);
        if self.buckets.len() >= 2 * MOST_BUCKETS {
            self.settle();
        }
    }

    fn settle(&mut self) {
        self.buckets.sort_by_key(|bucket| bucket[0]);
        loop {
            self.buckets.dedup_by(|next, bucket| {
                let same = next[0] >> self.shift == bucket[0] >> self.shift;
                if same {
                    *bucket = [bucket[0], bucket[1].max(next[1]), bucket[2] + next[2]];
                }
                same
            });
            if self.buckets.len() <= MOST_BUCKETS {
                return;
            }
            self.shift += 1;
        }
    }

    /// The word of this rank, as if each bucket's were evenly spread.
    fn word(&self, rank: usize) -> i64 {
        let mut rank = rank as i64;
        for &[least, greatest, count] in &self.buckets {
            if rank < count {
                return least
                    + (i128::from(greatest - least) * i128::from(rank) / i128::from((count - 1).max(1))) as i64;
            }
            rank -= count;
        }
        0
    }
}

impl Aggregate for QuantileEstimator {
    type State = Histogram;

    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.quantiles.list { crate::data::types::list(self.input.clone()) } else { self.input.clone() })
    }

    fn update(&self, states: &mut [Histogram], groups: &[usize], args: &[ArrayRef]) -> Result<()> {
        groups.iter().zip(&Words::of(&args[0]).wide()).for_each(|(&group, &word)| {
            states[group].add([word, word, 1]);
        });
        Ok(())
    }

    fn merge(&self, state: &mut Histogram, later: Histogram) -> Result<()> {
        state.shift = state.shift.max(later.shift);
        later.buckets.into_iter().for_each(|bucket| state.add(bucket));
        Ok(())
    }

    fn finish(&self, states: Vec<Histogram>, result_type: &DataType) -> Result<ArrayRef> {
        let results = states.into_iter().map(|mut histogram| {
            histogram.settle();
            let count = histogram.buckets.iter().map(|bucket| bucket[2] as usize).sum();
            self.quantiles.result(count, result_type, |rank| words::value_of(histogram.word(rank), &self.input))
        });
        holistic::column(&results.collect::<Vec<_>>(), result_type)
    }

    fn heap_bytes(&self, state: &Histogram) -> usize {
        size_of::<[i64; 3]>() * state.buckets.capacity()
    }

    fn encode(&self, state: &Histogram, bytes: &mut Vec<u8>) {
        let mut settled = state.clone();
        settled.settle();
        bytes.extend(settled.buckets.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        bytes.push(settled.shift as u8);
    }

    fn decode(&self, bytes: &[u8]) -> Result<Histogram> {
        let (words, shift) = bytes.as_chunks();
        let buckets = words.as_chunks::<3>().0.iter().map(|bucket| bucket.map(i64::from_le_bytes)).collect();
        Ok(Histogram { shift: shift.first().copied().unwrap_or(0).into(), buckets })
    }
}
