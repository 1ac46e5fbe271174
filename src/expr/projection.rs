//! Several expressions over one batch, in slices of bounded size.

use arrow::array::UInt32Array;

use super::gather::{is_shared, share, unshare};
use super::limit::{self, Slicer};
use super::program::Program;
use super::tree::Expr;
use crate::data::{Batch, Emit, column_bytes};
use crate::error::Result;

/// It keeps the order of rows, and holds a few times a batch's bytes however much it widens them.
pub struct Projection {
    /// With each, whether it computes anything.
    programs: Vec<(Program, bool)>,
    slicer: Slicer,
}

impl Projection {
    pub fn new(exprs: &[Expr]) -> Result<Self> {
        let compile = |expr| Ok((Program::new(expr)?, !matches!(expr, Expr::Column(..))));
        Ok(Self { programs: exprs.iter().map(compile).collect::<Result<_>>()?, slicer: Slicer::default() })
    }

    /// Gives `visit` the rows and their result, in slices if that would be much larger than `batch_bytes`.
    /// The batch may come from [`repeat_rows`], and the result has no shared column.
    pub fn run(
        &self,
        batch: &Batch,
        batch_bytes: usize,
        visit: &mut dyn FnMut(&Batch, Batch) -> Result<()>,
    ) -> Result<()> {
        let compute = |rows: &Batch| {
            let (mut columns, mut bytes) = (Vec::with_capacity(self.programs.len()), 0);
            for (program, computes) in &self.programs {
                let column = program.evaluate_whole(rows)?;
                if *computes || column.data_type().is_nested() && rows.columns.iter().any(|column| is_shared(column)) {
                    bytes += column_bytes(&column);
                }
                if rows.rows > 1 {
                    limit::check(bytes)?;
                }
                columns.push(column);
            }
            Ok((Batch::new(columns, rows.rows), bytes))
        };
        self.slicer.run(batch, &compute, &mut |rows, (result, bytes)| {
            if bytes <= 2 * batch_bytes {
                return visit(rows, result);
            }
            let step = (rows.rows * batch_bytes / bytes).max(1);
            rows.chunks(step).zip(result.chunks(step)).try_for_each(|(rows, result)| visit(&rows, result))
        })
    }
}

/// The rows at these ascending positions. Lists are shared and not copied, so only a [`Projection`], a
/// [`Program`] or [`unshare_rows`] may be given the result.
pub fn repeat_rows(batch: &Batch, rows: &[u32]) -> Result<Batch> {
    let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return Ok(batch.slice(0, 0)) };
    let (used, rows) = (batch.slice(first as usize, (last - first + 1) as usize), rows.iter().map(|row| row - first));
    let rows = UInt32Array::from_iter_values(rows);
    Ok(Batch::new(used.columns.iter().map(|column| share(column, &rows)).collect::<Result<_>>()?, rows.len()))
}

/// Emits a batch that may have come from [`repeat_rows`] as ordinary ones, of bounded size.
pub fn unshare_rows(batch: Batch, emit: &mut Emit) -> Result<()> {
    if !batch.columns.iter().any(|column| is_shared(column)) {
        return emit(batch);
    }
    let copy = |rows: &Batch| {
        let columns = rows.columns.iter().cloned().map(unshare);
        let copy = Batch::new(columns.collect::<Result<_>>()?, rows.rows);
        if rows.rows > 1 {
            limit::check(2 * copy.bytes())?;
        }
        Ok(copy)
    };
    Slicer::default().run(&batch, &copy, &mut |_, copy| emit(copy))
}
