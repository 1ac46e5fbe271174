//! Holds every kind of join, in memory and in buckets, to a nested loop.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array};
use arrow::datatypes::DataType;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::bucket::join_bucket;
use super::table::JoinTable;
use crate::context::Context;
use crate::data::types::{HUGEINT, TEXT};
use crate::data::{Batch, Emit, Value};
use crate::error::Result;
use crate::expr::{Comparison, Expr, Program};
use crate::job::{JoinSide, JoinSpec};
use crate::memory::MIB;
use crate::plan::JoinKind::{self, *};

const KINDS: [JoinKind; 10] = [Inner, Left, Right, Full, Semi, Anti, RightSemi, RightAnti, Single, Mark(0)];

/// Two keys, a number for the condition, and text that names the row.
type Row = Vec<Value>;
const WIDTH: usize = 4;

/// Each form of key leads to another index.
#[derive(Debug, Clone, Copy)]
enum Form {
    Dense,
    Sparse,
    Extreme,
    Huge,
    Float,
    Text,
}

impl Form {
    fn data_type(self) -> DataType {
        match self {
            Self::Dense => DataType::Int32,
            Self::Sparse | Self::Extreme => DataType::Int64,
            Self::Huge => HUGEINT,
            Self::Float => DataType::Float64,
            Self::Text => TEXT,
        }
    }

    fn value(self, key: i32) -> Value {
        let number = i128::from(key);
        match self {
            Self::Dense | Self::Huge => Value::Integer(number - 3),
            Self::Sparse => Value::Integer(number * 1_000_003),
            Self::Extreme if key % 2 == 0 => Value::Integer(i128::from(i64::MIN) + number),
            Self::Extreme => Value::Integer(i128::from(i64::MAX) - number + 1),
            Self::Float => Value::float(if key == 1 { f64::NAN } else { f64::from(key) / 4.0 }),
            Self::Text => Value::Text(format!("{}{key}", "long prefix, ".repeat(key as usize % 2))),
        }
    }
}

#[derive(Debug)]
struct Case {
    spec: JoinSpec,
    left: Vec<Row>,
    right: Vec<Row>,
    batch_rows: usize,
}

fn case() -> impl Strategy<Value = Case> {
    use Form::*;
    let form = || prop::sample::select(vec![Dense, Dense, Sparse, Extreme, Huge, Float, Text]);
    let cell = |values: i32| prop::option::weighted(0.9, 0..values);
    let side = move |keys| prop::collection::vec([cell(keys), cell(2), cell(9)], 0..60);
    let sides = prop::sample::select(vec![1, 4, 70, 900]).prop_flat_map(move |keys| (side(keys), side(keys)));
    let nulls_match = prop::collection::vec(any::<bool>(), 0..3);
    (prop::sample::select(KINDS.to_vec()), [form(), form()], nulls_match, 0..4, sides, 1..40usize).prop_map(
        |(kind, forms, nulls_match, inequalities, (left, right), batch_rows)| {
            let row = |(number, cells): (usize, [Option<i32>; 3])| {
                let values = cells.iter().zip([forms[0], forms[1], Dense]);
                let values = values.map(|(cell, form)| cell.map_or(Value::Null, |cell| form.value(cell)));
                values.chain([Value::Text(format!("row {number}"))]).collect()
            };
            let types = vec![forms[0].data_type(), forms[1].data_type(), DataType::Int32, TEXT];
            let side = JoinSide { types, keys: (0..nulls_match.len()).collect() };
            let compare = |op, at: usize| {
                let column = |first| Box::new(Expr::Column(first + at, side.types[at].clone()));
                Expr::Compare { op, left: column(0), right: column(WIDTH) }
            };
            let (less, at_least) = (compare(Comparison::Less, 2), compare(Comparison::GreaterOrEqual, 0));
            let output = match kind {
                Semi | Anti => (0..WIDTH).collect(),
                RightSemi | RightAnti => (WIDTH..2 * WIDTH).collect(),
                Mark(_) => (0..WIDTH).chain([2 * WIDTH]).collect(),
                _ => (0..2 * WIDTH).collect(),
            };
            let condition = match inequalities {
                0 | 1 => None,
                2 => Some(less),
                _ => Some(Expr::And(vec![at_least, less])),
            };
            let spec = JoinSpec { kind, left: side.clone(), right: side, nulls_match, condition, output };
            let rows = |cells: Vec<_>| cells.into_iter().enumerate().map(row).collect();
            Case { spec, left: rows(left), right: rows(right), batch_rows }
        },
    )
}

impl Case {
    /// True, false, or for NULL, `None`.
    fn compare(&self, left: &Row, right: &Row) -> Option<bool> {
        let same =
            |(key, &nulls_match): (usize, &bool)| left[key] == right[key] && (nulls_match || left[key] != Value::Null);
        let same = self.spec.nulls_match.iter().enumerate().all(same);
        if !same || self.spec.condition.is_none() {
            return Some(same);
        }
        let order = |at: usize| (left[at] != Value::Null && right[at] != Value::Null).then(|| left[at].cmp(&right[at]));
        let mut outcomes = vec![order(2).map(|order| order.is_lt())];
        if matches!(self.spec.condition, Some(Expr::And(_))) {
            outcomes.push(order(0).map(|order| order.is_ge()));
        }
        if outcomes.contains(&Some(false)) { Some(false) } else { outcomes.iter().all(Option::is_some).then_some(true) }
    }

    /// The sorted result, or `None` if the join must fail.
    fn model(&self) -> Option<Vec<Row>> {
        let (kind, nulls, mut rows) = (self.spec.kind, vec![Value::Null; WIDTH], Vec::new());
        for left in &self.left {
            let matches: Vec<_> = self.right.iter().filter(|right| self.compare(left, right) == Some(true)).collect();
            let is_open = self.right.iter().any(|right| self.compare(left, right).is_none());
            match (kind, matches.len()) {
                (Single, 2..) => return None,
                (Left | Full | Single, 0) => rows.push([&left[..], &nulls].concat()),
                (Inner | Left | Right | Full | Single, _) => {
                    rows.extend(matches.iter().map(|right| [&left[..], right].concat()));
                }
                (Semi, 1..) | (Anti, 0) => rows.push(left.clone()),
                (Mark(_), 0) if is_open => rows.push([&left[..], &[Value::Null]].concat()),
                (Mark(_), found) => rows.push([&left[..], &[Value::Boolean(found > 0)]].concat()),
                _ => {}
            }
        }
        for right in &self.right {
            match (kind, self.left.iter().any(|left| self.compare(left, right) == Some(true))) {
                (Right | Full, false) => rows.push([&nulls[..], right].concat()),
                (RightSemi, true) | (RightAnti, false) => rows.push(right.clone()),
                _ => {}
            }
        }
        rows.sort();
        Some(rows)
    }

    /// Every other batch has its text coded.
    fn batches(&self, rows: &[Row]) -> Vec<Batch> {
        let batch = |(number, rows): (usize, &[Row])| {
            let column = |(at, data_type): (usize, &DataType)| {
                let column = Value::column(&rows.iter().map(|row| &row[at]).collect::<Vec<_>>(), data_type).unwrap();
                if *data_type == TEXT && number % 2 == 1 { coded(&column) } else { column }
            };
            Batch::new(self.spec.left.types.iter().enumerate().map(column).collect(), rows.len())
        };
        rows.chunks(self.batch_rows).enumerate().map(batch).collect()
    }
}

fn coded(text: &ArrayRef) -> ArrayRef {
    let values = text.as_string_view().iter().map(Option::unwrap_or_default);
    let values = arrow::array::StringViewArray::from_iter_values(values);
    let codes = Int32Array::new((0..text.len() as i32).collect(), text.nulls().cloned());
    Arc::new(DictionaryArray::new(codes, Arc::new(values)))
}

fn sorted_output(context: &Context, run: impl FnOnce(&mut Emit) -> Result<()>) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    let result = run(&mut |batch| {
        assert!((1..=context.budget.batch_rows()).contains(&batch.rows));
        rows.extend((0..batch.rows).map(|row| batch.columns.iter().map(|column| Value::at(column, row)).collect()));
        Ok(())
    });
    rows.sort();
    result.map_err(|error| assert!(error.message().contains("more than one row"), "{error}")).ok().map(|()| rows)
}

fn context(worker_bytes: usize) -> Context {
    let mut context = Context::for_test(MIB);
    context.budget.worker_bytes = worker_bytes;
    context
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_broadcast_join_agrees_with_a_nested_loop(case in case(), is_roomy: bool) {
        let context = context(if is_roomy { 64 * MIB } else { 64 << 10 });
        let table = JoinTable::build(&case.spec, case.batches(&case.right), &context, Default::default()).unwrap();
        let found = sorted_output(&context, |emit| {
            let mut probers = [table.prober()?, table.prober()?];
            for (number, batch) in case.batches(&case.left).into_iter().enumerate() {
                probers[number % 2].push(batch, emit)?;
            }
            table.finish(emit)
        });
        prop_assert_eq!(found, case.model());
    }

    #[test]
    fn a_bucket_agrees_with_a_nested_loop_in_any_memory(case in case(), worker_kib in 8..120usize) {
        let context = context(worker_kib << 10);
        let replay = |rows| {
            let batches = case.batches(rows);
            move |emit: &mut Emit| batches.iter().cloned().try_for_each(emit)
        };
        let (left, right) = (replay(&case.left), replay(&case.right));
        let found = sorted_output(&context, |emit| join_bucket(&case.spec, &left, &right, &context, emit));
        prop_assert_eq!(found, case.model());
    }

    #[test]
    fn rows_that_fail_a_hint_make_no_difference(mut case in case()) {
        let table = JoinTable::build(&case.spec, case.batches(&case.right), &context(MIB), Default::default()).unwrap();
        let expected = case.model();
        for (_, hint) in table.hints() {
            let hint = Program::new(&hint).unwrap();
            let passed: Vec<_> = case.batches(&case.left).iter().map(|batch| hint.select(batch).unwrap()).collect();
            let mut passed = passed.iter().flatten();
            case.left.retain(|_| passed.next() == Some(Some(true)));
        }
        prop_assert_eq!(case.model(), expected);
    }
}

#[test]
fn a_different_hot_key_on_each_side_takes_few_passes() {
    let side = JoinSide { types: vec![DataType::Int32], keys: vec![0] };
    let (left, right) = (side.clone(), side);
    let spec = JoinSpec { kind: Inner, left, right, nulls_match: vec![false], condition: None, output: vec![0] };
    let passes = std::cell::Cell::new(0);
    let replay = |hot: i32, cold: i32| {
        let keys = Int32Array::from_iter_values(std::iter::repeat_n(hot, 50_000).chain([cold]));
        let (batch, passes) = (Batch::new(vec![Arc::new(keys)], 50_001), &passes);
        move |emit: &mut Emit| {
            passes.set(passes.get() + 1);
            batch.chunks(100).try_for_each(emit)
        }
    };
    let mut rows = 0;
    let mut count = |batch: Batch| {
        rows += batch.rows;
        Ok(())
    };
    join_bucket(&spec, &replay(1, 2), &replay(2, 1), &context(MIB / 8), &mut count).unwrap();
    assert_eq!((rows, passes.get()), (100_000, 8));
}
