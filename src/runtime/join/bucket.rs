//! Joins one hash partition within the operator's share of memory, however large it is.
//!
//! If either side fits, it is built. If not, the keys are cut into classes by their hash, and each class's smaller
//! side is built, as many classes at a time as fit. A key that is hot on one side only thus costs
//! nothing more. A class that is too large on both sides is built in chunks, each of which reads the
//! other side again.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;

use super::roles::{Alone, Roles, Side};
use super::table::JoinTable;
use crate::context::Context;
use crate::data::hash::hash_rows;
use crate::data::{Batch, Emit};
use crate::error::{Error, Result};
use crate::job::JoinSpec;

const CLASSES: usize = 4096;
/// What a held batch costs beyond its rows, for each column.
const COLUMN_OVERHEAD_BYTES: usize = 256;

/// Emits one side of a partition, each time that it is called. It may be called from inside the other side's `emit`.
pub type Replay<'a> = dyn Fn(&mut Emit) -> Result<()> + 'a;

pub fn join_bucket(spec: &JoinSpec, left: &Replay, right: &Replay, context: &Context, emit: &mut Emit) -> Result<()> {
    let bucket = Bucket { spec, left, right, context, limit_bytes: context.budget.operator_bytes() };
    for side in [Side::Right, Side::Left] {
        if let Some(batches) = bucket.load(side)? {
            return bucket.join(Roles::new(spec, side), batches, &|emit| bucket.replay(side.other(), None, emit), emit);
        }
    }
    bucket.join_classes(emit)
}

struct Bucket<'a> {
    spec: &'a JoinSpec,
    left: &'a Replay<'a>,
    right: &'a Replay<'a>,
    context: &'a Context,
    limit_bytes: usize,
}

/// Batches that wait to be built.
#[derive(Default)]
struct Held {
    batches: Vec<Batch>,
    bytes: usize,
}

impl Held {
    fn push(&mut self, batch: &Batch) -> Result<()> {
        self.bytes += JoinTable::bytes_for(batch.rows, batch.bytes()) + COLUMN_OVERHEAD_BYTES * batch.columns.len();
        self.batches.push(batch.compact()?);
        Ok(())
    }
}

impl Bucket<'_> {
    /// Emits a side's rows: all, or those of the chosen classes.
    fn replay(&self, side: Side, chosen: Option<&[bool]>, emit: &mut Emit) -> Result<()> {
        let mut hashes = Vec::new();
        (if side == Side::Left { self.left } else { self.right })(&mut |mut batch| {
            self.context.check_cancelled()?;
            if let Some(chosen) = chosen {
                self.hash(side, &batch, &mut hashes);
                let kept = BooleanBuffer::collect_bool(batch.rows, |row| chosen[hashes[row] as usize % CLASSES]);
                batch = batch.filter(&BooleanArray::new(kept, None))?;
            }
            if batch.rows > 0 { emit(batch) } else { Ok(()) }
        })
    }

    fn hash(&self, side: Side, batch: &Batch, hashes: &mut Vec<u64>) {
        hash_rows(&batch.select(&side.of(self.spec).keys).columns, batch.rows, hashes);
    }

    /// A whole side, unless it is too large.
    fn load(&self, side: Side) -> Result<Option<Vec<Batch>>> {
        let mut held = Held::default();
        let read = self.replay(side, None, &mut |batch| {
            held.push(&batch)?;
            if held.bytes > self.limit_bytes { Err(Error::closed()) } else { Ok(()) }
        });
        if held.bytes > self.limit_bytes { Ok(None) } else { read.map(|()| Some(held.batches)) }
    }

    fn join(&self, roles: Roles, built: Vec<Batch>, probes: &Replay, emit: &mut Emit) -> Result<()> {
        let table = JoinTable::new(roles, built, self.context, None)?;
        if table.is_barren() {
            return Ok(());
        }
        let mut prober = table.prober()?;
        probes(&mut |batch| prober.push(batch, emit))?;
        table.finish(emit)
    }

    /// What a table of each class's rows would take.
    fn census(&self, side: Side) -> Result<Vec<usize>> {
        let (mut sizes, mut hashes) = (vec![0; CLASSES], Vec::new());
        self.replay(side, None, &mut |batch| {
            let row_bytes = JoinTable::bytes_for(1, batch.bytes().div_ceil(batch.rows));
            self.hash(side, &batch, &mut hashes);
            hashes.iter().for_each(|&hash| sizes[hash as usize % CLASSES] += row_bytes);
            Ok(())
        })?;
        Ok(sizes)
    }

    fn join_classes(&self, emit: &mut Emit) -> Result<()> {
        let (left, right) = (self.census(Side::Left)?, self.census(Side::Right)?);
        let smaller = |class: usize| if left[class] < right[class] { Side::Left } else { Side::Right };
        // For each round: the side to build, its bytes, and its classes.
        let mut rounds: Vec<(Side, usize, Vec<bool>)> = Vec::new();
        for class in (0..CLASSES).filter(|&class| left[class] + right[class] > 0) {
            let (side, bytes) = (smaller(class), left[class].min(right[class]));
            let fits = |round: &(Side, usize, _)| round.0 == side && round.1 + bytes <= self.limit_bytes;
            let at = rounds.iter().position(fits).unwrap_or_else(|| {
                rounds.push((side, 0, vec![false; CLASSES]));
                rounds.len() - 1
            });
            rounds[at].1 += bytes;
            rounds[at].2[class] = true;
        }
        for (side, bytes, chosen) in rounds {
            if bytes <= self.limit_bytes {
                self.join_chunks(Roles::new(self.spec, side), side, &chosen, usize::MAX, emit)?;
            } else {
                self.join_hot_class(side, &chosen, emit)?;
            }
        }
        Ok(())
    }

    /// Only a built row sees all of the other side, so a side whose rows are emitted alone must be the built one.
    fn join_hot_class(&self, smaller: Side, chosen: &[bool], emit: &mut Emit) -> Result<()> {
        let mut sides = vec![Side::Left, Side::Right];
        sides.retain(|&side| Alone::of(self.spec.kind, side) != Alone::None);
        if sides.is_empty() {
            sides.push(smaller);
        }
        for (pass, side) in sides.into_iter().enumerate() {
            let mut roles = Roles::new(self.spec, side);
            roles.probe.alone = Alone::None;
            roles.pairs &= pass == 0;
            self.join_chunks(roles, side, chosen, self.limit_bytes, emit)?;
        }
        Ok(())
    }

    fn join_chunks(
        &self,
        roles: Roles,
        side: Side,
        chosen: &[bool],
        chunk_bytes: usize,
        emit: &mut Emit,
    ) -> Result<()> {
        let probes = |emit: &mut Emit| self.replay(side.other(), Some(chosen), emit);
        let mut held = Held::default();
        self.replay(side, Some(chosen), &mut |batch| {
            held.push(&batch)?;
            if held.bytes > chunk_bytes {
                self.join(roles.clone(), std::mem::take(&mut held).batches, &probes, emit)?;
            }
            Ok(())
        })?;
        self.join(roles, held.batches, &probes, emit)
    }
}
