//! Joins batches to a table.
//!
//! A batch's pairs come out in the order of its rows. Its rows without a match stay in place too,
//! unless some row has several. Only a few batches' worth of row numbers is held.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;

use super::index::Pairs;
use super::roles::{Alone, Origin, state};
use super::table::{JoinTable, marks};
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::expr::Program;

pub struct Prober<'a> {
    table: &'a JoinTable,
    condition: Option<Program>,
    words: Vec<u64>,
    /// Pairs whose keys are equal, and whose condition is yet to be tested.
    candidates: Pairs,
    /// Pairs that are yet to be emitted.
    matches: Pairs,
    /// The state of each row of the batch, if any are emitted alone.
    states: Vec<u8>,
    /// Whether some of the batch's pairs have left.
    has_emitted: bool,
    /// The most pairs in a batch.
    most_pairs: usize,
}

impl Operator for Prober<'_> {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        let table = self.table;
        // A probe row is repeated only if the table's keys are.
        let repeated_bytes = if table.has_repeats() { batch.bytes() / batch.rows.max(1) } else { 0 };
        self.most_pairs = table.batch_rows(table.row_bytes + repeated_bytes);
        if batch.rows <= self.most_pairs {
            return self.probe(&batch, emit);
        }
        batch.chunks(self.most_pairs).try_for_each(|chunk| self.probe(&chunk, emit))
    }

    fn flush(&mut self, _: &mut Emit) -> Result<()> {
        Ok(())
    }
}

impl<'a> Prober<'a> {
    pub fn new(table: &'a JoinTable) -> Result<Self> {
        let condition = table.roles.condition.as_ref().map(Program::new).transpose()?;
        let (candidates, matches) = Default::default();
        Ok(Self {
            table,
            condition,
            words: vec![],
            candidates,
            matches,
            states: vec![],
            has_emitted: false,
            most_pairs: 0,
        })
    }

    fn probe(&mut self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        let (table, roles) = (self.table, &self.table.roles);
        self.states.clear();
        self.states.resize(if roles.probe.alone == Alone::None { 0 } else { batch.rows }, state::UNMATCHED);
        self.matches.truncate(0);
        self.has_emitted = false;
        let keys = batch.select(&roles.probe.keys).columns;
        table.index.find(&keys, batch.rows, &mut self.words, &mut self.candidates);
        if table.has_repeats() {
            self.expand(batch, emit)?;
        }
        self.test(batch, emit)?;

        let pads = roles.pairs && roles.probe.alone == Alone::Unmatched;
        if pads && !self.has_emitted && self.matches.probe.is_sorted_by(|a, b| a < b) {
            return emit(self.padded(batch)?);
        }
        self.emit_matches(batch, emit)?;
        self.emit_alone(batch, emit)
    }

    /// Turns the groups that the index found into pairs of rows, and tests them a batch at a time.
    fn expand(&mut self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        let (table, groups) = (self.table, std::mem::take(&mut self.candidates));
        let bands = table.bands.as_ref().map(|bands| (bands, bands.operands(batch)));
        let hits = groups.probe.iter().zip(&groups.build).map(|(&row, &group)| match &bands {
            Some((bands, operands)) => (row, bands.narrow(operands, row, table.candidates(group))),
            None => (row, table.candidates(group)),
        });
        if table.roles.pairs || self.states.is_empty() {
            for (row, built) in hits {
                self.add_candidates(row, built, batch, emit)?;
            }
            return Ok(());
        }
        // One match settles a probe row, so each tries a few candidates, and then twice as many.
        let mut open: Vec<_> = hits.collect();
        let mut step = 1u32;
        while !open.is_empty() {
            for (row, rest) in &mut open {
                let end = rest.end.min(rest.start.saturating_add(step));
                self.add_candidates(*row, std::mem::replace(&mut rest.start, end)..end, batch, emit)?;
            }
            self.test(batch, emit)?;
            open.retain(|(row, rest)| !rest.is_empty() && self.states[*row as usize] != state::MATCHED);
            step = step.saturating_mul(2);
        }
        Ok(())
    }

    #[inline]
    fn add_candidates(&mut self, row: u32, mut built: Range<u32>, batch: &Batch, emit: &mut Emit) -> Result<()> {
        while !built.is_empty() {
            if self.candidates.len() == self.most_pairs {
                self.test(batch, emit)?;
            }
            let count = built.len().min(self.most_pairs - self.candidates.len());
            self.candidates.probe.extend(std::iter::repeat_n(row, count));
            self.candidates.build.extend(built.start..built.start + count as u32);
            built.start += count as u32;
        }
        Ok(())
    }

    /// Applies the condition to the candidates, and records the outcome.
    fn test(&mut self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        self.table.context.check_cancelled()?;
        let roles = &self.table.roles;
        if let Some(condition) = &self.condition
            && self.candidates.len() > 0
        {
            let pairs = self.gather(&roles.condition_reads, batch, &self.candidates)?;
            let outcome = condition.evaluate(&pairs)?;
            let outcome = outcome.as_boolean();
            let mut passed = outcome.values().clone();
            if let Some(known) = outcome.nulls() {
                passed = &passed & known.inner();
                if [roles.probe.alone, roles.build.alone].contains(&Alone::Marked) {
                    self.record_unknown(&!known.inner());
                }
            }
            let Pairs { probe, build } = &mut self.candidates;
            for (kept, at) in passed.set_indices().enumerate() {
                (probe[kept], build[kept]) = (probe[at], build[at]);
            }
            self.candidates.truncate(passed.count_set_bits());
        }
        self.record_matches()?;
        if roles.pairs {
            if self.matches.len() + self.candidates.len() > self.most_pairs {
                self.emit_matches(batch, emit)?;
            }
            self.matches.probe.append(&mut self.candidates.probe);
            self.matches.build.append(&mut self.candidates.build);
        }
        self.candidates.truncate(0);
        Ok(())
    }

    fn record_unknown(&mut self, unknown: &BooleanBuffer) {
        for at in unknown.set_indices() {
            if let Some(state) = self.states.get_mut(self.candidates.probe[at] as usize) {
                *state = state::UNKNOWN.max(*state);
            }
            if let Some(state) = self.table.states.get(self.candidates.build[at] as usize) {
                state.fetch_max(state::UNKNOWN, Relaxed);
            }
        }
    }

    fn record_matches(&mut self) -> Result<()> {
        let (table, mut repeated) = (self.table, [false; 2]);
        if !self.states.is_empty() {
            for &row in &self.candidates.probe {
                repeated[0] |= std::mem::replace(&mut self.states[row as usize], state::MATCHED) == state::MATCHED;
            }
        }
        if !table.states.is_empty() {
            for state in self.candidates.build.iter().map(|&row| &table.states[row as usize]) {
                // Not writing what is there already keeps the cache line shared between workers.
                if state.load(Relaxed) == state::MATCHED {
                    repeated[1] = true;
                } else {
                    state.store(state::MATCHED, Relaxed);
                }
            }
        }
        if (repeated[0] && table.roles.probe.single) || (repeated[1] && table.roles.build.single) {
            return Err(Error::data("a subquery that is used as a value gave more than one row")
                .with_hint("aggregate its rows, or choose one with ORDER BY and LIMIT 1"));
        }
        Ok(())
    }

    /// These columns of each pair.
    fn gather(&self, origins: &[Origin], batch: &Batch, pairs: &Pairs) -> Result<Batch> {
        let is_whole = pairs.len() == batch.rows && pairs.probe.is_sorted_by(|a, b| a < b);
        let probe = (!is_whole).then(|| UInt32Array::from(pairs.probe.clone()));
        self.assemble(origins, batch, probe.as_ref(), Some(&pairs.build.clone().into()))
    }

    /// With no `probe`, each of the batch's rows once. With no `build`, NULL for the table's columns.
    fn assemble(
        &self,
        origins: &[Origin],
        batch: &Batch,
        probe: Option<&UInt32Array>,
        build: Option<&UInt32Array>,
    ) -> Result<Batch> {
        let rows = probe.map_or(batch.rows, Array::len);
        let column = |origin: &Origin| -> Result<ArrayRef> {
            Ok(match (*origin, probe, build) {
                (Origin::Probe(at), Some(probe), _) => take(&batch.columns[at], probe, None)?,
                (Origin::Probe(at), None, _) => batch.columns[at].clone(),
                (Origin::Build(at), _, Some(build)) => self.table.gather(at, build)?,
                (Origin::Build(at), _, None) => new_null_array(&self.table.roles.build.types[at], rows),
                (Origin::Mark, ..) => marks(&self.states),
            })
        };
        Ok(Batch::new(origins.iter().map(column).collect::<Result<_>>()?, rows))
    }

    fn emit_matches(&mut self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        if self.matches.len() == 0 {
            return Ok(());
        }
        let joined = self.gather(&self.table.roles.output, batch, &self.matches)?;
        self.matches.truncate(0);
        self.has_emitted = true;
        emit(joined)
    }

    fn emit_alone(&self, batch: &Batch, emit: &mut Emit) -> Result<()> {
        let roles = &self.table.roles;
        let emitted = BooleanBuffer::collect_bool(self.states.len(), |row| roles.probe.alone.emits(self.states[row]));
        let rows = match emitted.count_set_bits() {
            0 => return Ok(()),
            count if count == batch.rows => None,
            _ => Some(UInt32Array::from_iter_values(emitted.set_indices_u32())),
        };
        emit(self.assemble(&roles.output, batch, rows.as_ref(), None)?)
    }

    /// The whole batch in place, each row beside its one match or NULLs.
    fn padded(&self, batch: &Batch) -> Result<Batch> {
        let mut built = vec![0; batch.rows];
        self.matches.probe.iter().zip(&self.matches.build).for_each(|(&row, &other)| built[row as usize] = other);
        let matched = BooleanBuffer::collect_bool(batch.rows, |row| self.states[row] == state::MATCHED);
        let nulls = Some(NullBuffer::new(matched)).filter(|nulls| nulls.null_count() > 0);
        self.assemble(&self.table.roles.output, batch, None, Some(&UInt32Array::new(built.into(), nulls)))
    }
}
