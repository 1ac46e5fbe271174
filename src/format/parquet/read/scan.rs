//! Reads row groups as filtered batches.
//!
//! The filter's terms run in turn, each on the columns that it needs, and then the joins' key sets. The other
//! columns are decoded last, and only where rows are left.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use super::columns::Columns;
use super::convert::StoredAs;
use super::footer::Footer;
use super::selection::Selection;
use super::{bloom, index};
use crate::context::Context;
use crate::data::{Batch, Emit, KeySet};
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::storage::OpenFile;

/// A dynamic filter that drops few rows is left out for this many batches before it is tried again.
const DYNAMIC_PAUSE: usize = 8;
const KEY_SET_PAUSE: usize = 24;

/// One worker's way into one file. Columns and expressions go by position in [`Footer::columns`].
///
/// Rows come in the file's order. It holds what its [`Columns`] do, and a batch.
pub struct Reader {
    chunks: Columns,
    columns: Vec<usize>,
    filter: Option<Expr>,
    terms: Vec<Term>,
    dynamic: Option<(Expr, Term)>,
    dynamic_pause: usize,
    /// Those that passed the fewest rows come first.
    key_tests: Vec<KeyTest>,
}

struct KeyTest {
    set: Arc<dyn KeySet>,
    key: Term,
    /// The share of rows that have passed it lately.
    share: f32,
    pause: usize,
}

/// A part of a filter, over its `inputs` by their position there.
struct Term {
    inputs: Vec<usize>,
    program: Program,
    /// Whether it may also run on rows that earlier terms have dropped.
    is_harmless: bool,
}

impl Reader {
    pub fn new(
        file: OpenFile,
        footer: Arc<Footer>,
        columns: &[usize],
        filter: Option<&Expr>,
        context: &Context,
    ) -> Result<Self> {
        let terms = filter.map_or(Ok(Vec::new()), Term::split)?;
        let mut needed: Vec<_> = columns.iter().chain(terms.iter().flat_map(|term| &term.inputs)).copied().collect();
        needed.sort_unstable();
        needed.dedup();
        for &column in &needed {
            if footer.leaves[footer.leaves_of(column)].iter().any(|leaf| leaf.stored_as == StoredAs::Nanoseconds) {
                context.notice(format!(
                    "column '{}' holds nanoseconds, which are read as microseconds",
                    footer.columns[column].name
                ));
            }
        }
        Ok(Self {
            chunks: Columns::new(file, footer, needed, context),
            columns: columns.to_vec(),
            filter: filter.cloned(),
            terms,
            dynamic: None,
            dynamic_pause: 0,
            key_tests: Vec::new(),
        })
    }

    /// Lets it drop the rows whose `key`, which reads emitted columns, the set lacks.
    pub fn add_key_set(&mut self, set: Arc<dyn KeySet>, key: &Expr) -> Result<()> {
        if !key.can_fail() && !key.is_constant() {
            self.key_tests.push(KeyTest { set, key: Term::new(key)?, share: 0.0, pause: 0 });
        }
        Ok(())
    }

    /// Emits those of a group's `rows` that pass the filter. It may also drop those that fail what
    /// `dynamic` gives, which it asks before each batch.
    pub fn read(
        &mut self,
        group: usize,
        rows: Range<usize>,
        dynamic: &dyn Fn() -> Option<Expr>,
        emit: &mut Emit,
    ) -> Result<()> {
        let wanted = self.candidates(group, rows.clone(), dynamic())?;
        let Some(last) = wanted.last() else { return Ok(()) };
        self.chunks.move_to(group, rows.start..last.end, wanted.iter().map(Range::len).sum::<usize>() < rows.len() / 8);
        wanted.into_iter().try_for_each(|rows| self.read_stretch(group, rows, dynamic, emit))
    }

    /// The stretches of `rows` that the group's statistics, Bloom filters and page index leave.
    fn candidates(&self, group: usize, rows: Range<usize>, dynamic: Option<Expr>) -> Result<Vec<Range<usize>>> {
        let Columns { footer, access, .. } = &self.chunks;
        let filter = match (self.filter.clone(), dynamic) {
            (Some(filter), Some(dynamic)) => Expr::And(vec![filter, dynamic]),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Ok(vec![rows]),
        };
        match footer.may_match(group, &filter) && bloom::may_match(footer, access, group, &filter)? {
            true => index::candidates(footer, access, group, rows, &filter),
            false => Ok(Vec::new()),
        }
    }

    fn read_stretch(
        &mut self,
        group: usize,
        mut rows: Range<usize>,
        dynamic: &dyn Fn() -> Option<Expr>,
        emit: &mut Emit,
    ) -> Result<()> {
        let (footer, budget) = (self.chunks.footer.clone(), self.chunks.context.budget);
        while !rows.is_empty() {
            self.chunks.context.check_cancelled()?;
            if let Some(dynamic) =
                dynamic().filter(|dynamic| self.dynamic.as_ref().is_none_or(|(known, _)| known != dynamic))
            {
                let term = Term::new(&dynamic)?;
                if !footer.may_match(group, &self.dynamic.insert((dynamic, term)).0) {
                    break;
                }
            }
            let count = self.chunks.rows_from(rows.start)?.min(rows.len());
            self.chunks.context.counters.map_input_records.add(count);
            if let Some(batch) = self.read_batch(rows.start..rows.start + count)? {
                emit_within(batch, budget.batch_bytes(), emit)?;
            }
            rows.start += count;
        }
        Ok(())
    }

    fn read_batch(&mut self, rows: Range<usize>) -> Result<Option<Batch>> {
        let mut left = Survivors { rows, keep: None, decoded: Vec::new(), count: 0 };
        left.count = left.rows.len();
        self.dynamic_pause = self.dynamic_pause.saturating_sub(1);
        let dynamic = self.dynamic.as_ref().filter(|_| self.dynamic_pause == 0).map(|(_, term)| term);
        // The rows that have passed so far. While they are many, that is cheaper than dropping the others.
        let mut passed: Option<BooleanBuffer> = None;
        let terms = || self.terms.iter().chain(dynamic);
        for (done, term) in terms().enumerate() {
            if let Some(passed) =
                passed.take_if(|passed| !term.is_harmless || passed.count_set_bits() < passed.len() / 8)
            {
                let is_wanted = |column| {
                    self.columns.contains(&column) || terms().skip(done).any(|term| term.inputs.contains(&column))
                };
                left.narrow(passed, &is_wanted)?;
            }
            if left.count == 0 {
                return Ok(None);
            }
            let selected = term.program.select(&left.batch(&term.inputs, &mut self.chunks)?)?;
            let selected =
                selected.nulls().map_or(selected.values().clone(), |valid| valid.inner() & selected.values());
            if done == self.terms.len() && selected.count_set_bits() > selected.len() / 2 {
                self.dynamic_pause = DYNAMIC_PAUSE;
            } else {
                passed = Some(passed.map_or(selected.clone(), |passed| &passed & &selected));
            }
        }
        if let Some(passed) = passed {
            left.narrow(passed, &|column| self.columns.contains(&column))?;
        }
        self.key_tests.sort_by(|a, b| a.share.total_cmp(&b.share));
        for test in &mut self.key_tests {
            test.pause = test.pause.saturating_sub(1);
            // With no column left to decode, the join's own probe costs no more.
            if test.pause > 0 || left.count == 0 || self.columns.iter().all(|column| test.key.inputs.contains(column)) {
                continue;
            }
            let passed =
                test.set.contains(&test.key.program.evaluate(&left.batch(&test.key.inputs, &mut self.chunks)?)?);
            test.share = passed.count_set_bits() as f32 / passed.len() as f32;
            if test.share > 0.5 {
                test.pause = KEY_SET_PAUSE;
            } else {
                left.narrow(passed, &|column| self.columns.contains(&column))?;
            }
        }
        (left.count > 0).then(|| left.batch(&self.columns, &mut self.chunks)).transpose()
    }
}

/// Halves a batch until each part is near `bytes`, since a footer may understate the size of text.
fn emit_within(batch: Batch, bytes: usize, emit: &mut Emit) -> Result<()> {
    let pinned = || batch.columns.iter().map(|column| column.get_buffer_memory_size()).sum::<usize>();
    let is_coded = |column: &ArrayRef| matches!(column.data_type(), arrow::datatypes::DataType::Dictionary(..));
    if batch.rows == 1 || (pinned() <= 2 * bytes && !batch.columns.iter().any(is_coded)) || batch.bytes() <= 2 * bytes {
        return emit(batch);
    }
    batch.chunks(batch.rows.div_ceil(2)).try_for_each(|half| emit_within(half, bytes, emit))
}

impl Term {
    fn new(filter: &Expr) -> Result<Self> {
        let (mut inputs, mut filter) = (Vec::new(), filter.clone());
        filter.replace_columns(&mut |column, data_type| {
            let place = inputs.iter().position(|&input| input == column).unwrap_or(inputs.len());
            inputs.resize(inputs.len().max(place + 1), column);
            Some(Expr::Column(place, data_type.clone()))
        });
        let mut is_harmless = !filter.can_fail();
        filter.replace_columns(&mut |_, data_type| {
            // Text and nested values cost too much to test for nothing.
            is_harmless &= data_type.is_primitive();
            None
        });
        Ok(Self { inputs, program: Program::new(&filter)?, is_harmless })
    }

    /// The terms of an `AND`, in order. One that reads no new column stays with the one before.
    fn split(filter: &Expr) -> Result<Vec<Self>> {
        let Expr::And(parts) = filter else { return Ok(vec![Self::new(filter)?]) };
        let (mut groups, mut seen) = (Vec::<Vec<Expr>>::new(), std::collections::HashSet::new());
        for part in parts {
            let mut is_new = false;
            part.for_each_column(&mut |column| is_new |= seen.insert(column));
            match groups.last_mut().filter(|_| !is_new) {
                Some(group) => group.push(part.clone()),
                None => groups.push(vec![part.clone()]),
            }
        }
        groups
            .into_iter()
            .map(|group| if let [only] = &group[..] { Self::new(only) } else { Self::new(&Expr::And(group)) })
            .collect()
    }
}

/// The rows of one batch that are still wanted, and their columns as far as those are decoded.
struct Survivors {
    /// From the first of them to the last.
    rows: Range<usize>,
    /// Which of `rows` they are, unless all are.
    keep: Option<Selection>,
    count: usize,
    decoded: Vec<(usize, ArrayRef)>,
}

impl Survivors {
    fn batch(&mut self, columns: &[usize], chunks: &mut Columns) -> Result<Batch> {
        let mut arrays = Vec::with_capacity(columns.len());
        for &column in columns {
            let place = self.decoded.partition_point(|&(decoded, _)| decoded < column);
            if self.decoded.get(place).is_none_or(|&(decoded, _)| decoded != column) {
                let array = chunks.read(column, self.rows.clone(), self.keep.as_ref())?;
                self.decoded.insert(place, (column, array));
            }
            arrays.push(self.decoded[place].1.clone());
        }
        Ok(Batch::new(arrays, self.count))
    }

    /// Keeps the survivors that `passed`, and of their columns those that are still wanted.
    fn narrow(&mut self, passed: BooleanBuffer, is_wanted: &dyn Fn(usize) -> bool) -> Result<()> {
        self.count = passed.count_set_bits();
        if self.count == passed.len() || self.count == 0 {
            return Ok(());
        }
        self.decoded.retain(|&(column, _)| is_wanted(column));
        let mut keep = Selection::new(passed, self.count);
        self.decoded.iter_mut().try_for_each(|(_, array)| keep.filter(array).map(|kept| *array = kept))?;
        if let Some(earlier) = &self.keep {
            let mut both = BooleanBufferBuilder::new(earlier.mask.len());
            both.append_n(earlier.mask.len(), false);
            let rows = earlier.sparse.clone().unwrap_or_else(|| Vec::from_iter(earlier.mask.set_indices_u32()).into());
            keep.mask.set_indices().for_each(|at| both.set_bit(rows.value(at) as usize, true));
            keep = Selection::new(both.finish(), self.count);
        }
        // A few rows may well lie in fewer pages than the batch does.
        if self.count < 16 {
            let (first, last) = keep.mask.set_indices().fold((usize::MAX, 0), |(first, _), row| (first.min(row), row));
            self.rows = self.rows.start + first..self.rows.start + last + 1;
            keep = Selection::new(keep.mask.slice(first, self.rows.len()), self.count);
        }
        self.keep = Some(keep);
        Ok(())
    }
}
