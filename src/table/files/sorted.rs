//! Reads Parquet files that say that they are sorted, in ranges of their first key.
//!
//! A range is a filter on the row groups whose statistics it meets, so it has all rows of its keys however the files
//! were divided. Order is checked on every row. Row groups that mrsql wrote, and that follow one another, stream
//! through, and a row that is out of order starts the statement again. Any others go through a [`RunMerger`], so that
//! files may overlap, and another writer's footer may be wrong.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::parquet::{ParquetTable, Piece};
use super::{Choice, Origin, terms_of};
use crate::data::{Emit, Operator, Tasks, Value, Worker, types};
use crate::error::{Error, Result};
use crate::expr::{Bounds, Comparison, Expr};
use crate::format::parquet::Footer;
use crate::shuffle::{Keys, RunMerger, SortColumn};
use crate::table::order::{KeyRanges, Stretch, TableOrder};
use crate::table::source::{Scan, ScanOptions};

/// What a footer says of its row groups' order.
#[derive(Debug)]
pub struct FileOrder {
    /// Positions among the file's columns.
    keys: Vec<SortColumn>,
    /// The first key's type, and its bounds in each row group.
    data_type: DataType,
    bounds: Vec<Bounds>,
    /// Whether mrsql wrote it, so that the order also holds from one row group to the next.
    is_own: bool,
}

impl FileOrder {
    /// `None` unless every value of the first key lies within known bounds, which a NaN does not.
    pub fn of(footer: &Footer) -> Option<Self> {
        let keys = footer.sorted_by();
        let data_type = footer.columns[keys.first()?.0].data_type.clone();
        let is_bound = |value: &Value| match value {
            Value::Text(_) => data_type == types::TEXT,
            other => matches!(other, Value::Integer(_)),
        };
        let bounds = (0..footer.group_rows().len()).map(|group| match footer.bounds(group, keys[0].0)? {
            bounds if !bounds.may_be_valid => Some(Bounds { min: Value::Null, max: Value::Null, ..bounds }),
            bounds => (is_bound(&bounds.min) && is_bound(&bounds.max)).then_some(bounds),
        });
        Some(Self { bounds: bounds.collect::<Option<_>>()?, keys, data_type, is_own: footer.is_by_mrsql() })
    }
}

/// The order that all of the chosen files share.
pub fn order(table: &ParquetTable, choice: &Choice, scan: &Scan) -> Option<TableOrder> {
    let (mut keys, mut stretches) = (None::<Vec<SortColumn>>, Vec::new());
    for pieces in table.groups(choice).chunk_by(|one, next| one.file == next.file) {
        let (file, own) = (pieces[0].file, table.order(pieces[0].file)?);
        let column_of = |field| {
            let is_it =
                |origin: &Origin| matches!(origin, Origin::Content(at) if table.field(file, *at) == Some(field));
            choice.origins.iter().position(is_it)
        };
        let own_keys: Vec<_> = own.keys.iter().map_while(|&(field, order)| Some((column_of(field)?, order))).collect();
        let keys = keys.get_or_insert_with(|| own_keys.clone());
        keys.truncate(keys.iter().zip(&own_keys).take_while(|(one, other)| one == other).count());
        let first = keys.first()?.0;
        let data_type = &scan.source.columns()[first].data_type;
        if *data_type != own.data_type && !(data_type.is_integer() && own.data_type.is_integer()) {
            return None;
        }
        for Piece { group, rows, .. } in pieces {
            let bounds = &own.bounds[*group];
            if scan.filter.iter().all(|filter| filter.may_match(&|column| (column == first).then(|| bounds.clone()))) {
                stretches.push(Stretch { min: bounds.min.clone(), max: bounds.max.clone(), rows: rows.len() });
            }
        }
    }
    Some(TableOrder { keys: keys?, stretches, is_ranged: false })
}

pub fn tasks(
    table: &Arc<ParquetTable>,
    ranges: &KeyRanges,
    choice: Choice,
    scan: &Scan,
    options: &ScanOptions,
) -> Box<dyn Tasks> {
    let (cuts, nulls) = (&ranges.cuts, ranges.cuts.len() + 1);
    let mut pieces = vec![Vec::new(); nulls + 1];
    for piece in table.groups(&choice) {
        let bounds = table.order(piece.file).map(|order| &order.bounds[piece.group]);
        let range_of = |key: &Value| cuts.partition_point(|cut| cut <= key);
        let met =
            bounds.map_or(0..nulls, |it| if it.may_be_valid { range_of(&it.min)..range_of(&it.max) + 1 } else { 0..0 });
        for range in met.chain(bounds.is_none_or(|bounds| bounds.may_be_null).then_some(nulls)) {
            pieces[range].push(piece.clone());
        }
    }
    let (table, ranges, scan, options) = (table.clone(), ranges.clone(), scan.clone(), options.clone());
    let is_as_stored = order(&table, &choice, &scan).is_some_and(|own| {
        own.keys.get(1..).is_some_and(|later| later.starts_with(&ranges.keys[1..]))
            && own.keys[0].1.descending == ranges.keys[0].1.descending
    });
    Box::new(RangeTasks { table, ranges, is_as_stored, pieces, choice, scan, options })
}

struct RangeTasks {
    table: Arc<ParquetTable>,
    ranges: KeyRanges,
    /// Whether the files are sorted the way that is asked for, apart from where the first key's NULLs go.
    is_as_stored: bool,
    /// The row groups of each range, in input order. The ranges ascend, and NULL's is the last.
    pieces: Vec<Vec<Piece>>,
    choice: Choice,
    scan: Scan,
    options: ScanOptions,
}

impl RangeTasks {
    fn range_of(&self, task: usize) -> usize {
        let (order, nulls) = (self.ranges.keys[0].1, self.pieces.len() - 1);
        match task.checked_sub(usize::from(order.nulls_first)).filter(|&at| at < nulls) {
            Some(at) if order.descending => nulls - 1 - at,
            Some(at) => at,
            None => nulls,
        }
    }

    fn bounds(&self, piece: &Piece) -> Option<&Bounds> {
        self.table.order(piece.file).map(|order| &order.bounds[piece.group])
    }

    /// Whether a range's rows are known to be in order as they are stored.
    fn streams(&self, range: usize) -> bool {
        let (pieces, KeyRanges { keys, cuts }) = (&self.pieces[range], &self.ranges);
        let follows = |one: &Piece, next: &Piece| {
            let Some((before, after)) = self.bounds(one).zip(self.bounds(next)) else { return false };
            let gap = match keys[0].1.descending {
                _ if range > cuts.len() => Ordering::Equal,
                true => after.max.cmp(&before.min),
                false => before.max.cmp(&after.min),
            };
            // Where two files share a key, their later keys may be in any order.
            gap.is_lt() || gap.is_eq() && (keys.len() == 1 || one.file == next.file)
        };
        self.is_as_stored
            && pieces.iter().all(|piece| self.table.order(piece.file).is_some_and(|order| order.is_own))
            && pieces.is_sorted_by(follows)
    }

    /// The scan of one range. It tests only the cuts that some row group reaches past, which thus fit the key's type.
    fn scan_of(&self, range: usize) -> Scan {
        let (KeyRanges { keys, cuts }, mut scan) = (&self.ranges, self.scan.clone());
        let data_type = &scan.source.columns()[keys[0].0].data_type;
        let key = || Box::new(Expr::Column(keys[0].0, data_type.clone()));
        let limit = |op, cut: &Value| Expr::Compare {
            op,
            left: key(),
            right: Box::new(Expr::literal(cut.clone(), data_type.clone())),
        };
        let any =
            |test: &dyn Fn(&Bounds) -> bool| self.pieces[range].iter().any(|piece| self.bounds(piece).is_none_or(test));
        let mut terms = Vec::new();
        if range > cuts.len() {
            terms.push(Expr::IsNull(key()));
        } else {
            let start = cuts[..range].last().filter(|&cut| any(&|bounds| bounds.min < *cut));
            let end = cuts.get(range).filter(|&cut| any(&|bounds| bounds.max >= *cut));
            terms.extend(start.map(|cut| limit(Comparison::GreaterOrEqual, cut)));
            terms.extend(end.map(|cut| limit(Comparison::Less, cut)));
            if terms.is_empty() && any(&|bounds| bounds.may_be_null) {
                terms.push(Expr::Not(Box::new(Expr::IsNull(key()))));
            }
        }
        terms.extend_from_slice(terms_of(self.scan.filter.as_ref()));
        scan.filter = if terms.len() > 1 { Some(Expr::And(terms)) } else { terms.pop() };
        scan
    }

    fn read(&self, range: usize, emit: &mut Emit) -> Result<()> {
        let (context, columns) = (&self.options.context, &self.scan.columns);
        let emitted = |&(column, order): &SortColumn| Some((columns.iter().position(|&at| at == column)?, order));
        let keys: Option<Vec<_>> = self.ranges.keys.iter().map(emitted).collect();
        let keys = keys.ok_or_else(|| Error::internal("a scan lacks the key of its ranges"))?;
        let pieces = &self.pieces[range];
        let read = |emit: &mut Emit| {
            self.table.read(pieces.clone(), self.choice.clone(), self.scan_of(range), &self.options, emit)
        };
        if self.streams(range) {
            let mut last = None;
            return read(&mut |batch| {
                let own = Keys::of(&batch, &keys);
                let follows = last.as_ref().is_none_or(|(last, row): &(Keys, _)| last.compare(*row, &own, 0).is_le());
                if !follows || !own.is_sorted(batch.rows) {
                    return Err(self.table.out_of_order(pieces[0].file));
                }
                last = Some((own, batch.rows - 1));
                emit(batch)
            });
        }
        let types = columns.iter().map(|&at| self.scan.source.columns()[at].data_type.clone()).collect();
        let mut merger = RunMerger::new(types, keys, context.budget.operator_bytes(), context);
        read(&mut |batch| merger.push(batch, emit))?;
        merger.flush(emit)
    }
}

impl Tasks for RangeTasks {
    fn count(&self) -> Option<usize> {
        Some(self.pieces.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &RangeTasks {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        if task >= self.pieces.len() {
            return Ok(false);
        }
        self.read(self.range_of(task), emit).map(|()| true)
    }
}
