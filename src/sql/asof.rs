//! `ASOF JOIN`: each left row with the nearest right row on one side of it.
//!
//! Both sides go through one secondary sort, in which a left row takes the last right row before it.
//! So the cost does not grow with the number of rows that share a key.

use arrow::datatypes::DataType;

use super::binder::{Binder, Bound};
use super::scope::Field;
use crate::aggregate::{Frame, FrameUnit, WindowCall, WindowFunction};
use crate::data::Order;
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, SortKey};
use crate::plan::{self, ColumnSet, JoinKind, Plan, bigint, columns_of, is_null, not, null};

/// `left op right`, with each operand over its own side.
struct Test {
    op: Comparison,
    left: Expr,
    right: Expr,
}

impl Binder<'_> {
    /// Emits the columns of both sides under their own ids, as a join does.
    pub fn asof(&mut self, left: Plan, right: Plan, kind: JoinKind, condition: Expr) -> Result<Plan> {
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return Err(Error::unsupported("an ASOF JOIN that is neither inner nor LEFT"));
        }
        let (left_columns, right_columns) = (left.columns(), right.columns());
        let (keys, nearest) = tests(condition, &left.id_set(), &right.id_set())?;
        let is_strict = matches!(nearest.op, Comparison::Less | Comparison::Greater);
        let descending = matches!(nearest.op, Comparison::Less | Comparison::LessOrEqual);
        // Among ties, the right rows come first just if they match.
        let (left_tag, right_tag) = (bigint(i128::from(!is_strict)), bigint(i128::from(is_strict)));

        let values = |columns: &[(usize, DataType)]| {
            columns.iter().map(|column| plan::pass(column.clone()).1).collect::<Vec<_>>()
        };
        let row = expr::call("row", values(&right_columns))?;
        let (mut ours, mut theirs) =
            (vec![left_tag.clone(), null(row.data_type()), nearest.left], vec![right_tag, row, nearest.right.clone()]);
        let mut matchable = vec![not(is_null(nearest.right))];
        for Test { op, left, right } in &keys {
            matchable.extend((*op == Comparison::Equal).then(|| not(is_null(right.clone()))));
            ours.push(left.clone());
            theirs.push(right.clone());
        }
        ours.extend(values(&left_columns));
        theirs.extend(left_columns.iter().map(|column| null(column.1.clone())));

        let fields: Vec<_> =
            ours.iter().map(|value| Field::new(value.to_sql(&|id| self.names.of(id).into()), value.clone())).collect();
        let both: Vec<_> = fields.iter().map(|field| self.fresh_field(&field.name, field.expr.data_type())).collect();
        let theirs = theirs.into_iter().zip(&fields).map(|(value, field)| Field::new(&field.name, value)).collect();
        let sides: [Bound; 2] = [self.project(left, fields), self.project(right.filter(matchable), theirs)];
        let inputs = sides.into_iter().map(|side| side.plan.copy(&mut self.names)).collect();
        let input = Box::new(Plan::Union { inputs, columns: both.iter().map(Field::column).collect() });

        let both: Vec<_> = both.into_iter().map(|field| field.expr).collect();
        let (tag, row, time, (partition_by, carried)) = (&both[0], &both[1], &both[2], both[3..].split_at(keys.len()));
        let order_by = vec![
            SortKey { expr: time.clone(), order: Order { descending, nulls_first: true } },
            SortKey { expr: tag.clone(), order: Order::default() },
        ];
        let call = WindowCall {
            function: WindowFunction::Nth { value: row.clone(), n: bigint(1), backward: true, ignore_nulls: true },
            frame: Frame { unit: FrameUnit::Rows, ..Frame::default() },
            data_type: row.data_type(),
        };
        let found = self.fresh_field("nearest row", row.data_type());
        let calls = vec![(found.column().0, call)];
        let mut kept = vec![expr::compare(Comparison::Equal, tag.clone(), left_tag)?];
        kept.extend((kind == JoinKind::Inner).then(|| not(is_null(found.expr.clone()))));
        let mut exprs: Vec<_> = left_columns.iter().map(|column| column.0).zip(carried.iter().cloned()).collect();
        for (number, (id, _)) in (1..).zip(right_columns) {
            exprs.push((id, expr::call("struct_extract", vec![found.expr.clone(), bigint(number)])?));
        }
        Ok(Plan::Window { input, partition_by: partition_by.to_vec(), order_by, calls, keep: None }
            .filter(kept)
            .project(exprs))
    }
}

/// The equalities, and the one inequality.
fn tests(condition: Expr, left_ids: &ColumnSet, right_ids: &ColumnSet) -> Result<(Vec<Test>, Test)> {
    let refusal =
        || Error::invalid("an ASOF JOIN takes one inequality between its sides, and any number of equalities");
    let mut tests = Vec::new();
    for part in plan::exact_conjuncts(condition) {
        let Expr::Compare { op, left, right } = part else { return Err(refusal()) };
        let fits = |left: &Expr, right: &Expr| {
            columns_of([left]).is_subset(left_ids) && columns_of([right]).is_subset(right_ids)
        };
        tests.push(match op {
            Comparison::NotEqual | Comparison::Distinct => return Err(refusal()),
            _ if fits(&left, &right) => Test { op, left: *left, right: *right },
            _ if fits(&right, &left) => Test { op: op.mirrored(), left: *right, right: *left },
            _ => return Err(refusal()),
        });
    }
    let (keys, mut others): (Vec<_>, Vec<_>) =
        tests.into_iter().partition(|test| matches!(test.op, Comparison::Equal | Comparison::NotDistinct));
    others.pop().filter(|_| others.is_empty()).map(|nearest| (keys, nearest)).ok_or_else(refusal)
}
