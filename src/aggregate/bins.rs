//! The state of a histogram with given bins: a count for each, so that it has a combiner.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::custom::Aggregate;
use super::holistic;
use crate::data::key::natives;
use crate::data::{Value, types};
use crate::error::Result;

/// Counts the rows that have each bin's number, from 0 up to the greatest that has come.
pub struct BinCounter;

fn add(counts: &mut Vec<u64>, bin: usize, count: u64) {
    counts.resize(counts.len().max(bin + 1), 0);
    counts[bin] += count;
}

impl Aggregate for BinCounter {
    type State = Vec<u64>;

    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(types::list(DataType::UInt64))
    }

    fn update(&self, states: &mut [Vec<u64>], groups: &[usize], args: &[ArrayRef]) -> Result<()> {
        groups
            .iter()
            .zip(&natives::<i64>(&args[0]))
            .for_each(|(&group, &bin)| add(&mut states[group], bin as usize, 1));
        Ok(())
    }

    fn merge(&self, state: &mut Vec<u64>, later: Vec<u64>) -> Result<()> {
        later.into_iter().enumerate().rev().for_each(|(bin, count)| add(state, bin, count));
        Ok(())
    }

    fn finish(&self, states: Vec<Vec<u64>>, result_type: &DataType) -> Result<ArrayRef> {
        let list =
            |counts: Vec<u64>| Value::Nested(counts.into_iter().map(|count| Value::Integer(count.into())).collect());
        holistic::column(&states.into_iter().map(list).collect::<Vec<_>>(), result_type)
    }

    fn heap_bytes(&self, state: &Vec<u64>) -> usize {
        8 * state.capacity()
    }

    fn encode(&self, state: &Vec<u64>, bytes: &mut Vec<u8>) {
        bytes.extend(state.iter().flat_map(|count| count.to_le_bytes()));
    }

    fn decode(&self, bytes: &[u8]) -> Result<Vec<u64>> {
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}
