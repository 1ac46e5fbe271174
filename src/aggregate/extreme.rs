//! The least or greatest text or BLOB of each group.
//!
//! A group's cells say where its best value is in one buffer, and hold that value's first bytes, which settle
//! most comparisons. Once beaten values are most of the buffer, the others are copied out.

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, Int32Type};
use bytemuck::{Pod, Zeroable};

use super::state::{Rows, State, StateCells};
use crate::data::types::TEXT;
use crate::data::views::ViewBuilder;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::KIB;

pub struct Extreme {
    is_greatest: bool,
    data_type: DataType,
    bytes: Vec<u8>,
    /// How many of the `bytes` are of beaten values.
    beaten_bytes: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Best {
    /// The first four bytes, as a number that orders like them.
    prefix: u32,
    is_set: u32,
    start: u32,
    length: u32,
}

impl Best {
    fn range(&self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

/// As `cmp`, a word at a time and with no call. The texts are mostly short, and differ soon.
#[inline(always)]
fn compare(left: &[u8], right: &[u8]) -> std::cmp::Ordering {
    let mut same = 0;
    for (left, right) in left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0) {
        if left != right {
            return u64::from_be_bytes(*left).cmp(&u64::from_be_bytes(*right));
        }
        same += 8;
    }
    left[same..].iter().cmp(&right[same..])
}

impl Extreme {
    pub fn new(is_greatest: bool, data_type: DataType) -> Self {
        Self { is_greatest, data_type, bytes: Vec::new(), beaten_bytes: 0 }
    }

    #[inline(always)]
    fn offer(&mut self, best: &mut Best, values: &BinaryViewArray, row: usize) {
        let prefix = ((values.views()[row] >> 32) as u32).swap_bytes();
        if best.is_set != 0 {
            let order = prefix.cmp(&best.prefix).then_with(|| compare(values.value(row), &self.bytes[best.range()]));
            if order.is_eq() || order.is_gt() != self.is_greatest {
                return;
            }
        }
        let value = values.value(row);
        if value.len() <= best.length as usize {
            self.beaten_bytes += best.length as usize - value.len();
            self.bytes[best.start as usize..][..value.len()].copy_from_slice(value);
        } else {
            self.beaten_bytes += best.length as usize;
            best.start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(value);
        }
        *best = Best { prefix, is_set: 1, start: best.start, length: value.len() as u32 };
    }

    fn drop_beaten(&mut self, cells: &mut StateCells) {
        let mut kept = Vec::with_capacity(self.bytes.len() - self.beaten_bytes);
        for group in 0..cells.groups {
            let (best, start): (&mut Best, _) = (cells.get(group), kept.len() as u32);
            kept.extend_from_slice(&self.bytes[best.range()]);
            best.start = start;
        }
        (self.bytes, self.beaten_bytes) = (kept, 0);
    }
}

impl State for Extreme {
    fn types(&self) -> Vec<DataType> {
        vec![self.data_type.clone()]
    }

    fn cells(&self) -> Vec<u64> {
        bytemuck::pod_collect_to_vec(&[Best::zeroed()])
    }

    fn update(&mut self, mut rows: Rows, args: &[ArrayRef]) -> Result<()> {
        let coded = args[0].as_dictionary_opt::<Int32Type>();
        let values = coded.map_or(&args[0], |coded| coded.values());
        let values = values
            .as_string_view_opt()
            .map_or_else(|| values.as_binary_view().clone(), |texts| texts.clone().to_binary_view());
        match coded.map(|coded| coded.keys().values()) {
            Some(codes) => rows.apply(|row| codes[row] as usize, |best, code, _| self.offer(best, &values, code)),
            None => rows.apply(|row| row, |best, row, _| self.offer(best, &values, row)),
        }
        if u32::try_from(self.bytes.len()).is_err() {
            return Err(Error::new(ErrorKind::Memory, "min and max cannot hold more than 4 GiB of text at once"));
        } else if self.beaten_bytes > self.bytes.len() / 2 + rows.cells.groups + 16 * KIB {
            self.drop_beaten(&mut rows.cells);
        }
        Ok(())
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.update(rows, states)
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        let (mut values, bytes) =
            (ViewBuilder::new(self.data_type == TEXT, cells.groups), std::mem::take(&mut self.bytes));
        values.share(&Buffer::from_vec(bytes), cells.iter::<Best>().map(|best| (best.start, best.length)));
        self.beaten_bytes = 0;
        Ok(vec![values.finish(None).ok_or_else(|| Error::internal("a kept text is not one"))?])
    }

    fn of_rows(&mut self, args: &[ArrayRef], _: Option<BooleanBuffer>, _: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![crate::data::plain(&args[0])])
    }

    fn bytes(&self) -> usize {
        self.bytes.len()
    }
}
