//! The state that keeps one row of each group: the first, the last, or the best by some keys.
//!
//! Each batch's winners are copied out. Once the beaten ones may be half of what is kept, they are dropped.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use super::state::{Rows, State, StateCells, restrict};
use super::words::Words;
use crate::data::key::{ByteKeys, KeyColumn, KeyValues};
use crate::data::{ARRAY_BYTES, Batch, Order};
use crate::error::Result;
use crate::memory::KIB;

const NO_ROW: u32 = u32::MAX;

/// Which row wins.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    /// Positions among the arguments. The row that sorts first by them wins.
    pub keys: Vec<(usize, Order)>,
    pub later_wins_tie: bool,
}

/// Its columns are a mark that the group has a row, then that row's arguments.
pub struct Pick {
    choice: Choice,
    types: Vec<DataType>,
    winners: Winners,
    /// Each group's best key: a number, and bytes if the keys need them.
    best_ranks: Vec<i128>,
    best_bytes: Vec<Vec<u8>>,
    key_bytes: usize,
    kept: Vec<Batch>,
    kept_bytes: usize,
    /// What `kept_bytes` was when it last held no beaten row.
    live_bytes: usize,
}

#[derive(Default)]
struct Winners {
    /// Each group's position among the kept rows, which the rows of the batch in hand follow.
    places: Vec<u32>,
    kept_rows: u32,
    /// The groups whose winner is in the batch in hand.
    changed: Vec<u32>,
}

impl Winners {
    /// Makes `row` its group's winner if there is none, or if it `wins`.
    #[inline(always)]
    fn offer(&mut self, row: usize, group: usize, wins: impl FnOnce() -> bool) -> bool {
        let place = self.places[group];
        let won = place == NO_ROW || wins();
        if won {
            if place == NO_ROW || place < self.kept_rows {
                self.changed.push(group as u32);
            }
            self.places[group] = self.kept_rows + row as u32;
        }
        won
    }
}

impl Pick {
    pub fn new(choice: Choice, types: Vec<DataType>) -> Self {
        Self {
            choice,
            types,
            winners: Winners::default(),
            best_ranks: Vec::new(),
            best_bytes: Vec::new(),
            key_bytes: 0,
            kept: Vec::new(),
            kept_bytes: 0,
            live_bytes: 0,
        }
    }

    fn choose(&mut self, rows: &Rows, args: &[ArrayRef]) -> Result<()> {
        let later_wins = self.choice.later_wins_tie;
        let keys: Vec<_> = self.choice.keys.iter().map(|&(key, order)| (KeyColumn::new(&args[key]), order)).collect();
        match keys.as_slice() {
            [] => rows.for_each(|row, group| _ = self.winners.offer(row, group, || later_wins)),
            [(key, order)] => {
                let null_rank = if order.nulls_first { i128::MIN } else { i128::MAX };
                let flip = -i128::from(order.descending);
                let rank = |row: usize, cell: i128| if key.is_null(row) { null_rank } else { cell ^ flip };
                match &key.cells {
                    KeyValues::Narrow(cells) => self.choose_by_rank(rows, |row| rank(row, cells[row].into())),
                    KeyValues::Wide(cells) => self.choose_by_rank(rows, |row| rank(row, cells[row].into())),
                    KeyValues::Huge(cells) => self.choose_by_rank(rows, |row| rank(row, cells[row])),
                    KeyValues::Bytes(cells) => {
                        let bytes = |row| if key.is_null(row) { &[] } else { cells.get(row) };
                        self.choose_by_bytes(rows, |row| (rank(row, 0), bytes(row)), order.descending);
                    }
                }
            }
            _ => match packed_ranks(&keys, rows.ids.len()) {
                Some(ranks) => self.choose_by_rank(rows, |row| ranks[row]),
                None => {
                    let keys = ordered_bytes(keys)?;
                    self.choose_by_bytes(rows, |row| (0, keys.row(row).data()), false);
                }
            },
        }
        Ok(())
    }

    fn choose_by_rank(&mut self, rows: &Rows, rank: impl Fn(usize) -> i128) {
        let later_wins = self.choice.later_wins_tie;
        self.best_ranks.resize(rows.cells.groups, 0);
        rows.for_each(|row, group| {
            let (rank, best) = (rank(row), &mut self.best_ranks[group]);
            if self.winners.offer(row, group, || rank < *best || later_wins && rank == *best) {
                *best = rank;
            }
        });
    }

    /// The bytes settle a tie of ranks.
    fn choose_by_bytes<'a>(&mut self, rows: &Rows, key: impl Fn(usize) -> (i128, &'a [u8]), descending: bool) {
        let wins = |outcome: Ordering| outcome.is_lt() || self.choice.later_wins_tie && outcome.is_eq();
        self.best_ranks.resize(rows.cells.groups, 0);
        self.best_bytes.resize(rows.cells.groups, Vec::new());
        rows.for_each(|row, group| {
            let ((rank, bytes), best_rank, best) = (key(row), &mut self.best_ranks[group], &mut self.best_bytes[group]);
            let by_bytes = || if descending { best.as_slice().cmp(bytes) } else { bytes.cmp(best) };
            if self.winners.offer(row, group, || wins(rank.cmp(best_rank).then_with(by_bytes))) {
                *best_rank = rank;
                self.key_bytes -= best.capacity();
                bytes.clone_into(best);
                self.key_bytes += best.capacity();
            }
        });
    }

    /// Copies the rows that have won out of the batch in hand.
    fn keep(&mut self, batch: Batch) -> Result<()> {
        let Winners { places, kept_rows, changed } = &mut self.winners;
        let start = *kept_rows;
        let rows = changed.drain(..).map(|group| {
            *kept_rows += 1;
            std::mem::replace(&mut places[group as usize], *kept_rows - 1) - start
        });
        let winners = batch.take(&rows.collect::<Vec<_>>().into())?.plain().compact()?;
        self.kept_bytes += winners.bytes() + ARRAY_BYTES * winners.columns.len();
        self.kept.push(winners);
        if self.kept_bytes > 2 * self.live_bytes + 32 * KIB {
            let live = self.gather()?.compact()?;
            let places = self.winners.places.iter_mut().zip(0..).filter(|(place, _)| **place != NO_ROW);
            places.for_each(|(place, group)| *place = group);
            self.winners.kept_rows = live.rows as u32;
            (self.kept_bytes, self.live_bytes) = (live.bytes(), live.bytes());
            self.kept = vec![live];
        }
        Ok(())
    }

    /// Each group's row, or NULLs.
    fn gather(&self) -> Result<Batch> {
        let places = &self.winners.places;
        if self.kept.is_empty() {
            return Ok(Batch::new(self.types.iter().map(|t| new_null_array(t, places.len())).collect(), places.len()));
        }
        Batch::concat(&self.kept)?.take(&places.iter().map(|&place| (place != NO_ROW).then_some(place)).collect())
    }
}

/// Several keys as one number for each row, which orders like them, if their types are narrow enough.
fn packed_ranks(keys: &[(KeyColumn, Order)], rows: usize) -> Option<Vec<i128>> {
    let (mut ranks, mut room) = (vec![0; rows], i128::BITS - 1);
    for (key, order) in keys {
        let (cells, bits) = match &key.cells {
            KeyValues::Narrow(cells) => (Words::Narrow(cells.clone()).wide(), i32::BITS),
            KeyValues::Wide(cells) => (cells.clone(), i64::BITS),
            _ => return None,
        };
        // NULL takes the number just past one end of the cells' range.
        room = room.checked_sub(bits + 1)?;
        let (flip, null) = (-i64::from(order.descending), if order.nulls_first { -1 } else { 1 << bits });
        for (row, (rank, &cell)) in ranks.iter_mut().zip(&cells).enumerate() {
            let place = if key.is_null(row) { null } else { i128::from(cell ^ flip) + (1 << (bits - 1)) };
            *rank = (*rank << (bits + 1)) + place;
        }
    }
    Some(ranks)
}

/// Several keys as one string of bytes for each row, which orders like them.
fn ordered_bytes(keys: Vec<(KeyColumn, Order)>) -> Result<arrow::row::Rows> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (KeyColumn { cells, nulls }, Order { descending, nulls_first }) in keys {
        let column: ArrayRef = match cells {
            KeyValues::Narrow(cells) => Arc::new(Int32Array::new(cells, nulls)),
            KeyValues::Wide(cells) => Arc::new(Int64Array::new(cells, nulls)),
            KeyValues::Huge(cells) => Arc::new(Decimal128Array::new(cells, nulls)),
            KeyValues::Bytes(ByteKeys { values, codes: Some(codes) }) => {
                arrow::compute::take(&values, &Int32Array::new(codes, nulls), None)?
            }
            KeyValues::Bytes(cells) => restrict(&(Arc::new(cells.values) as _), nulls.map(|nulls| nulls.into_inner()))?,
        };
        fields.push(SortField::new_with_options(column.data_type().clone(), SortOptions { descending, nulls_first }));
        columns.push(column);
    }
    Ok(RowConverter::new(fields)?.convert_columns(&columns)?)
}

fn marked(columns: &[ArrayRef], count: usize) -> Vec<ArrayRef> {
    [&[Arc::new(BooleanArray::new(BooleanBuffer::new_set(count), None)) as ArrayRef], columns].concat()
}

impl State for Pick {
    fn types(&self) -> Vec<DataType> {
        [&[DataType::Boolean], self.types.as_slice()].concat()
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()> {
        self.winners.places.resize(rows.cells.groups, NO_ROW);
        self.choose(&rows, args)?;
        if self.winners.changed.is_empty() { Ok(()) } else { self.keep(Batch::new(args.to_vec(), rows.ids.len())) }
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.update(rows, &states[1..])
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        self.winners.places.resize(cells.groups, NO_ROW);
        let winners = self.gather()?;
        *self = Self::new(self.choice.clone(), self.types.clone());
        Ok(marked(&winners.columns, cells.groups))
    }

    fn of_rows(&mut self, args: &[ArrayRef], _: Option<BooleanBuffer>, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(marked(args, count))
    }

    fn bytes(&self) -> usize {
        let keys = 16 * self.best_ranks.len() + size_of::<Vec<u8>>() * self.best_bytes.len() + self.key_bytes;
        4 * self.winners.places.len() + keys + self.kept_bytes
    }
}
