//! The built side of a join.
//!
//! Rows with equal keys lie together, so a key's matches are a range of rows. They are in input order, unless
//! [`Bands`] has sorted them.
//! [`JoinTable::bytes_for`] bounds the memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::bands::Bands;
use super::index::{Index, NO_GROUP};
use super::key_set::JoinKeys;
use super::packing::bounds;
use super::probe::Prober;
use super::roles::{Alone, Origin, Roles, Side, state};
use crate::context::Context;
use crate::data::key::KeyColumn;
use crate::data::{Batch, Emit, Operator, Value, concat, plain};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::{Comparison, Expr};
use crate::job::JoinSpec;
use crate::runtime::scheduler::Workers;

/// Text from a table this small is emitted coded, with the table's column as the dictionary.
const MOST_CODED_ROWS: usize = 4096;
/// Keys this few are listed in a hint, and not just bounded.
const MOST_LISTED_KEYS: usize = 32;

/// Each column of a compound key gets an index of its own, as a filter, up to this many rows.
const MOST_INDEXED_ROWS: usize = 1 << 16;

/// One side of a join, which all workers probe together.
pub struct JoinTable {
    pub(super) roles: Roles,
    pub(super) index: Arc<Index>,
    pub(super) bands: Option<Bands>,
    /// Those that the output or the condition reads.
    columns: Vec<Option<ArrayRef>>,
    rows: usize,
    /// The mean bytes of a row.
    pub(super) row_bytes: usize,
    /// Where each group's rows start, and then where the last ends. `None` if a group's number is its one row's.
    starts: Option<Vec<u32>>,
    /// Each row's state, if any are emitted alone.
    pub(super) states: Vec<AtomicU8>,
    /// For each group, a row before which all have matched. Empty unless one match settles a built row.
    settled: Vec<AtomicU32>,
    hints: Vec<(usize, Expr)>,
    /// For each key, if they are to filter the other side.
    key_indexes: Vec<Arc<Index>>,
    pub(super) context: Context,
}

impl JoinTable {
    /// The most that building a table holds, the input's `bytes` included.
    pub fn bytes_for(rows: usize, bytes: usize) -> usize {
        bytes.saturating_mul(2).saturating_add(rows.saturating_mul(40))
    }

    /// Builds the right side.
    pub fn build(spec: &JoinSpec, batches: Vec<Batch>, context: &Context, workers: Workers) -> Result<Self> {
        Self::new(Roles::new(spec, Side::Right), batches, context, Some(workers))
    }

    /// `broadcast` is `None` for one bucket of a shuffled join, which filters nothing.
    pub(super) fn new(
        roles: Roles,
        batches: Vec<Batch>,
        context: &Context,
        broadcast: Option<Workers>,
    ) -> Result<Self> {
        let rows: usize = batches.iter().map(|batch| batch.rows).sum();
        if rows >= NO_GROUP as usize {
            return Err(Error::new(ErrorKind::Memory, format!("a join cannot hold {rows} rows in one table"))
                .with_hint("lower --memory (memory_limit), so that the join is partitioned"));
        }
        let row_bytes = batches.iter().map(Batch::bytes).sum::<usize>() / rows.max(1);
        let workers = broadcast.unwrap_or_default().for_rows(rows);
        let columns = concat_columns(batches, &roles.build.types, workers)?;
        let keys: Vec<_> = roles.build.keys.iter().map(|&key| columns[key].clone()).collect();
        let (index, groups) = Index::build(&keys, rows, &roles.nulls_match, workers)?;
        let index = Arc::new(index);
        let filters = broadcast.is_some() && !roles.probe.alone.emits(state::UNMATCHED);
        let hints = if filters { hints(&roles, &keys, rows) } else { vec![] };
        let own_index =
            |at: usize| Ok(Arc::new(Index::build(&keys[at..=at], rows, &roles.nulls_match[at..=at], workers)?.0));
        let key_indexes = match keys.len() {
            1 if filters => vec![index.clone()],
            count if filters && rows <= MOST_INDEXED_ROWS => (0..count).map(own_index).collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        drop(keys);
        context.check_cancelled()?;

        let is_arranged = || groups.iter().zip(0..).all(|(&group, row)| group == row || group == NO_GROUP);
        let (starts, mut order) =
            if roles.needs_only_keys() || is_arranged() { (None, None) } else { arrange(&groups) };
        drop(groups);
        let grouped = starts.as_ref().zip(order.as_mut());
        let bands =
            grouped.and_then(|(starts, order)| Bands::new(&roles, &Batch::new(columns.clone(), rows), starts, order));
        let order = order.map(UInt32Array::from);
        let columns = workers.map(columns.into_iter().enumerate().collect(), |(at, column)| match &order {
            _ if !roles.reads(Origin::Build(at)) => Ok(None),
            Some(order) => Ok(Some(take(&column, order, None)?)),
            None => Ok(Some(column)),
        })?;
        let tracked = if roles.build.alone == Alone::None { 0 } else { rows };
        let states = std::iter::repeat_with(|| AtomicU8::new(state::UNMATCHED)).take(tracked).collect();
        let settled = starts.iter().filter(|_| tracked > 0 && !roles.pairs).flatten();
        let settled = settled.map(|&start| AtomicU32::new(start)).collect();
        let context = context.clone();
        Ok(Self { roles, index, bands, columns, rows, row_bytes, starts, states, settled, hints, key_indexes, context })
    }

    /// One worker's step from the other side's batches to joined ones. It holds no rows back.
    pub fn prober(&self) -> Result<Box<dyn Operator + '_>> {
        Ok(Box::new(Prober::new(self)?))
    }

    /// Emits the built rows that had to wait until every probe was done.
    pub fn finish(&self, emit: &mut Emit) -> Result<()> {
        let step = self.batch_rows(self.row_bytes);
        for (first, states) in (0..).step_by(step).zip(self.states.chunks(step)) {
            self.context.check_cancelled()?;
            let states: Vec<_> = states.iter().map(|state| state.load(Relaxed)).collect();
            let rows = (first..).zip(&states).filter(|(_, state)| self.roles.build.alone.emits(**state));
            let rows = UInt32Array::from_iter_values(rows.map(|(row, _)| row));
            let column = |origin: &Origin| match *origin {
                Origin::Build(at) => self.gather(at, &rows),
                Origin::Probe(at) => Ok(new_null_array(&self.roles.probe.types[at], rows.len())),
                Origin::Mark => Ok(marks(&states)),
            };
            if !rows.is_empty() {
                emit(Batch::new(self.roles.output.iter().map(column).collect::<Result<_>>()?, rows.len()))?;
            }
        }
        Ok(())
    }

    /// Predicates that every left row of use passes, each after the number of the one key that it reads.
    pub fn hints(&self) -> Vec<(usize, Expr)> {
        self.hints.clone()
    }

    /// For each key, or for none, the values that every left row of use has one of.
    pub fn key_sets(&self) -> impl Iterator<Item = JoinKeys> {
        self.key_indexes.iter().map(|index| JoinKeys(Arc::downgrade(index)))
    }

    /// Whether the join emits nothing, whatever probes the table.
    pub fn is_barren(&self) -> bool {
        self.rows == 0 && !self.roles.probe.alone.emits(state::UNMATCHED)
    }

    pub(super) fn has_repeats(&self) -> bool {
        self.starts.is_some()
    }

    /// The rows of a group that a probe must still be compared with.
    #[inline]
    pub(super) fn candidates(&self, group: u32) -> Range<u32> {
        let Some(starts) = &self.starts else { return group..group + 1 };
        let (mut start, end) = (starts[group as usize], starts[group as usize + 1]);
        if let Some(settled) = self.settled.get(group as usize) {
            let known = settled.load(Relaxed);
            start = (known..end).find(|&row| self.states[row as usize].load(Relaxed) != state::MATCHED).unwrap_or(end);
            if start > known {
                settled.store(start, Relaxed);
            }
        }
        start..end
    }

    /// How many rows of this size make a batch.
    pub(super) fn batch_rows(&self, row_bytes: usize) -> usize {
        (self.context.budget.batch_bytes() / row_bytes.max(1)).clamp(1, self.context.budget.batch_rows())
    }

    /// A column at these rows. A NULL row gives NULL, and must hold 0.
    pub(super) fn gather(&self, at: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        let column = self.columns[at].as_ref().expect("columns that are read are kept");
        Ok(match column.data_type() {
            _ if column.is_empty() => new_null_array(&self.roles.build.types[at], rows.len()),
            DataType::Utf8View if column.len() <= MOST_CODED_ROWS && column.null_count() == 0 => {
                let codes = Int32Array::new(rows.values().inner().clone().into(), rows.nulls().cloned());
                Arc::new(DictionaryArray::try_new(codes, column.clone())?)
            }
            _ => take(column, rows, None)?,
        })
    }
}

pub fn marks(states: &[u8]) -> ArrayRef {
    let known = BooleanBuffer::collect_bool(states.len(), |row| states[row] != state::UNKNOWN);
    let matched = BooleanBuffer::collect_bool(states.len(), |row| states[row] == state::MATCHED);
    Arc::new(BooleanArray::new(matched, Some(known.into())))
}

/// A column's parts are freed as soon as it is whole.
fn concat_columns(batches: Vec<Batch>, types: &[DataType], workers: Workers) -> Result<Vec<ArrayRef>> {
    let mut parts = vec![Vec::new(); types.len()];
    for batch in batches {
        parts.iter_mut().zip(batch.columns).for_each(|(parts, column)| parts.push(column));
    }
    let whole = |(parts, data_type): (Vec<ArrayRef>, &DataType)| {
        if parts.is_empty() { Ok(new_empty_array(data_type)) } else { concat(&parts) }
    };
    workers.map(parts.into_iter().zip(types).collect(), whole)
}

/// Counting-sorts the rows by group, with those that have none last. Gives the groups' starts and the rows' order.
fn arrange(groups: &[u32]) -> (Option<Vec<u32>>, Option<Vec<u32>>) {
    let count = groups.iter().map(|group| group.wrapping_add(1)).max().unwrap_or(0) as usize;
    let mut starts = vec![0u32; count + 1];
    groups.iter().for_each(|&group| starts[(group as usize).min(count)] += 1);
    let is_unique = starts[..count].iter().all(|&rows| rows == 1);
    (1..=count).for_each(|group| starts[group] += starts[group - 1]);
    // Each entry is now its group's end, and falls to its start as the rows are placed, last first.
    let mut order = vec![0; groups.len()];
    for (row, &group) in groups.iter().enumerate().rev() {
        let start = &mut starts[(group as usize).min(count)];
        *start -= 1;
        order[*start as usize] = row as u32;
    }
    ((!is_unique).then_some(starts), Some(order))
}

fn hints(roles: &Roles, keys: &[ArrayRef], rows: usize) -> Vec<(usize, Expr)> {
    let hint = |(at, key): (usize, &ArrayRef)| {
        let (position, nulls_match) = (roles.probe.keys[at], roles.nulls_match[at]);
        use DataType::*;
        let data_type = &roles.probe.types[position];
        let column = || Box::new(Expr::Column(position, data_type.clone()));
        let is_integer = data_type.is_integer() || matches!(data_type, Date32 | Timestamp(..) | Decimal64(..));
        let hint = if rows == 0 {
            Expr::literal(Value::Boolean(false), Boolean)
        } else if (nulls_match && key.null_count() > 0) || key.null_count() == rows {
            return None;
        } else if rows <= MOST_LISTED_KEYS && (is_integer || *data_type == Utf8View) {
            let key = plain(key);
            let mut values: Vec<_> = (0..rows).map(|row| Value::at(&key, row)).collect();
            values.sort();
            values.dedup();
            Expr::InList { input: column(), values: values.into() }
        } else {
            let (least, most) = is_integer.then(|| bounds(&KeyColumn::new(key)))??;
            let bound = |op, cell: i64| {
                let right = Box::new(Expr::literal(Value::Integer(cell.into()), data_type.clone()));
                Expr::Compare { op, left: column(), right }
            };
            Expr::And(vec![bound(Comparison::GreaterOrEqual, least), bound(Comparison::LessOrEqual, most)])
        };
        Some((at, hint))
    };
    keys.iter().enumerate().filter_map(hint).collect()
}
