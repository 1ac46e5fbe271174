//! `ASOF JOIN`: each left row with the nearest right row on one side of it.
//!
//! Both sides go through one secondary sort, in which a left row takes the last right row before it.
//! So the cost does not grow with the number of rows that share a key. Only a further condition on both sides
//! needs every pair that passes, of which the nearest is then kept.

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

/// The parts of `ON`.
struct Conditions {
    /// The equalities between the sides.
    keys: Vec<Test>,
    /// The one inequality between them.
    nearest: Test,
    on_left: Vec<Expr>,
    on_right: Vec<Expr>,
    /// Any others that read both sides.
    across: Vec<Expr>,
}

impl Binder<'_> {
    /// Emits the columns of both sides under their own ids, as a join does.
    pub fn asof(&mut self, left: Plan, right: Plan, kind: JoinKind, condition: Expr) -> Result<Plan> {
        let conditions = Conditions::of(condition.clone(), &left.id_set(), &right.id_set())?;
        match kind {
            JoinKind::Right | JoinKind::Full | JoinKind::RightSemi | JoinKind::RightAnti => {
                self.keeping_right(left, right, kind, condition)
            }
            _ if conditions.across.is_empty() => self.by_sorting(left, right, kind, conditions),
            JoinKind::Semi | JoinKind::Anti => Ok(left.join(right, kind, vec![condition])),
            _ => {
                let (left, row) = left.numbered(vec![], vec![], &mut self.names);
                let Test { op, right: time, .. } = conditions.nearest;
                let descending = matches!(op, Comparison::Greater | Comparison::GreaterOrEqual);
                let nearest_first = vec![SortKey { expr: time, order: Order { descending, nulls_first: false } }];
                let pairs = left.join(right, kind, vec![condition]);
                let (pairs, number) = pairs.numbered(vec![row], nearest_first, &mut self.names);
                Ok(pairs.filter(vec![expr::compare(Comparison::Equal, number, bigint(1))?]))
            }
        }
    }

    /// Finds the number of each left row's right row, and joins on that.
    fn keeping_right(&mut self, left: Plan, right: Plan, kind: JoinKind, mut condition: Expr) -> Result<Plan> {
        let (right, number) = right.numbered(vec![], vec![], &mut self.names);
        let right = self.reread(right);
        let (copy, mut found) = (right.copy(&mut self.names), number.clone());
        let renamed = right.ids().into_iter().zip(copy.ids()).collect();
        [&mut condition, &mut found].into_iter().for_each(|expr| plan::rename(expr, &renamed));
        let matches = self.asof(left, copy, JoinKind::Left, condition)?;
        Ok(matches.join(right, kind, vec![expr::compare(Comparison::Equal, found, number)?]))
    }

    fn by_sorting(&mut self, left: Plan, right: Plan, kind: JoinKind, conditions: Conditions) -> Result<Plan> {
        let Conditions { keys, mut nearest, on_left, on_right, across: _ } = conditions;
        let right = right.filter(on_right);
        if !on_left.is_empty() {
            // A NULL sorts first, where there is no right row to take.
            nearest.left = plan::only_if(Expr::And(on_left), nearest.left);
        }
        let (left_columns, right_columns) = (left.columns(), right.columns());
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
        let is_alone = is_null(found.expr.clone());
        kept.extend((kind != JoinKind::Left).then(|| if kind == JoinKind::Anti { is_alone } else { not(is_alone) }));
        let mut exprs: Vec<_> = left_columns.iter().map(|column| column.0).zip(carried.iter().cloned()).collect();
        for (number, (id, _)) in (1..).zip(right_columns) {
            exprs.push((id, expr::call("struct_extract", vec![found.expr.clone(), bigint(number)])?));
        }
        Ok(Plan::Window { input, partition_by: partition_by.to_vec(), order_by, calls, keep: None }
            .filter(kept)
            .project(exprs))
    }
}

impl Conditions {
    fn of(condition: Expr, left_ids: &ColumnSet, right_ids: &ColumnSet) -> Result<Self> {
        let (mut on_left, mut on_right, mut across, mut tests) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in plan::exact_conjuncts(condition) {
            let reads = |value: &Expr, side: &ColumnSet| !columns_of([value]).is_disjoint(side);
            let fits = |left: &Expr, right: &Expr| !reads(left, right_ids) && !reads(right, left_ids);
            match part {
                _ if !reads(&part, left_ids) => on_right.push(part),
                _ if !reads(&part, right_ids) => on_left.push(part),
                Expr::Compare { op: Comparison::NotEqual | Comparison::Distinct, .. } => across.push(part),
                Expr::Compare { op, left, right } if fits(&left, &right) => {
                    tests.push(Test { op, left: *left, right: *right })
                }
                Expr::Compare { op, left, right } if fits(&right, &left) => {
                    tests.push(Test { op: op.mirrored(), left: *right, right: *left });
                }
                _ => across.push(part),
            }
        }
        let (keys, others): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|test| matches!(test.op, Comparison::Equal | Comparison::NotDistinct));
        let [nearest] = <[Test; 1]>::try_from(others)
            .map_err(|_| Error::invalid("an ASOF JOIN takes exactly one inequality between its sides"))?;
        Ok(Self { keys, nearest, on_left, on_right, across })
    }
}
