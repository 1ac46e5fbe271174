//! Holds grouping to a simple model, along every path that rows can take.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, StringViewArray, UInt32Array};
use arrow::datatypes::DataType;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::aggregate::{self, AggregateCall};
use crate::context::Context;
use crate::data::hash::{hash_rows, share};
use crate::data::types::{self, HUGEINT, TEXT};
use crate::data::{Batch, Operator, Order, Value};
use crate::expr::{Expr, SortKey};
use crate::job::Grouping;
use crate::memory::MIB;
use crate::shuffle::sort_indices;

/// The columns that calls read.
const INTEGER: usize = 0;
const DOUBLE: usize = 1;
const WORD: usize = 2;
const FLAG: usize = 3;
const VALUE_TYPES: [DataType; 4] = [DataType::Int64, DataType::Float64, TEXT, DataType::Boolean];

type Row = Vec<Value>;
/// A call's result from the rows of one group that pass its filter, in its order.
type Model = fn(&[&Row]) -> Value;

fn below(rng: &mut TestRng, limit: usize) -> usize {
    rng.next_u64() as usize % limit
}

/// The value that `seed` stands for. Neighbouring seeds are `stride` apart, where the type allows.
fn value(data_type: &DataType, seed: usize, stride: i64) -> Value {
    let number = (seed as i64 - 3).wrapping_mul(stride);
    match data_type {
        DataType::Boolean => Value::Boolean(seed.is_multiple_of(2)),
        DataType::Int32 => Value::Integer((number as i32).into()),
        DataType::Int64 => Value::Integer(number.into()),
        DataType::UInt64 => Value::Integer((number as u64).into()),
        DataType::Decimal128(..) => Value::Integer(i128::from(number) * i128::from(stride / 4 + 1)),
        DataType::Float64 => Value::float(*[0.0, -0.0, f64::NAN].get(seed).unwrap_or(&(number as f64 / 8.0))),
        DataType::List(item) => Value::Nested(vec![value(item.data_type(), seed / 3, stride); seed % 3]),
        _ if seed == 0 => Value::Text(String::new()),
        _ => Value::Text(format!("{}{seed}{}", "é".repeat(seed % 7), "x".repeat(seed % 5 * 7))),
    }
}

fn canonical(value: &Value) -> Value {
    match value {
        Value::Float(number) => Value::float(number.get() + 0.0),
        Value::Nested(items) => Value::Nested(items.iter().map(canonical).collect()),
        other => other.clone(),
    }
}

fn present(rows: &[&Row], column: usize) -> Vec<Value> {
    rows.iter().map(|row| row[column].clone()).filter(|value| *value != Value::Null).collect()
}

fn number(value: &Value) -> f64 {
    match value {
        Value::Integer(number) => *number as f64,
        Value::Float(number) => number.get(),
        _ => f64::NAN,
    }
}

fn total(values: &[Value]) -> i128 {
    values.iter().map(|value| if let Value::Integer(number) = value { *number } else { 0 }).sum()
}

/// NULL for no values.
fn of(values: Vec<Value>, result: impl FnOnce(Vec<Value>) -> Value) -> Value {
    if values.is_empty() { Value::Null } else { result(values) }
}

fn mean(values: &[Value]) -> f64 {
    values.iter().map(number).sum::<f64>() / values.len() as f64
}

fn sorted(mut values: Vec<Value>) -> Vec<Value> {
    values.sort();
    values
}

/// The calls that have a combiner come first.
const COMBINABLE: usize = 14;
#[rustfmt::skip]
const CALLS: [(&str, &[usize], Model); 19] = [
    ("count", &[], |rows| Value::Integer(rows.len() as i128)),
    ("count", &[WORD], |rows| Value::Integer(present(rows, WORD).len() as i128)),
    ("sum", &[INTEGER], |rows| of(present(rows, INTEGER), |values| Value::Integer(total(&values)))),
    ("avg", &[INTEGER], |rows| of(present(rows, INTEGER), |all| Value::float(total(&all) as f64 / all.len() as f64))),
    ("avg", &[DOUBLE], |rows| of(present(rows, DOUBLE), |values| Value::float(mean(&values)))),
    ("min", &[INTEGER], |rows| present(rows, INTEGER).into_iter().min().unwrap_or(Value::Null)),
    ("max", &[DOUBLE], |rows| present(rows, DOUBLE).into_iter().max().unwrap_or(Value::Null)),
    ("max", &[WORD], |rows| present(rows, WORD).into_iter().max().unwrap_or(Value::Null)),
    ("bool_and", &[FLAG], |rows| present(rows, FLAG).into_iter().min().unwrap_or(Value::Null)),
    ("var_pop", &[DOUBLE], |rows| of(present(rows, DOUBLE), |values| {
        let centre = mean(&values);
        Value::float(values.iter().map(|value| (number(value) - centre).powi(2)).sum::<f64>() / values.len() as f64)
    })),
    ("first", &[WORD], |rows| rows.first().map_or(Value::Null, |row| row[WORD].clone())),
    ("last", &[INTEGER], |rows| rows.last().map_or(Value::Null, |row| row[INTEGER].clone())),
    ("arg_min", &[WORD, INTEGER], |rows| {
        let whole = rows.iter().filter(|row| row[WORD] != Value::Null && row[INTEGER] != Value::Null);
        whole.min_by_key(|row| &row[INTEGER]).map_or(Value::Null, |row| row[WORD].clone())
    }),
    ("approx_count_distinct", &[WORD], |rows| Value::Integer(sorted(present(rows, WORD)).chunk_by(Value::eq).count() as i128)),
    ("median", &[DOUBLE], |rows| of(sorted(present(rows, DOUBLE)), |values| {
        Value::float(mean(&values[(values.len() - 1) / 2..=values.len() / 2]))
    })),
    ("median", &[WORD], |rows| of(sorted(present(rows, WORD)), |values| values[(values.len() - 1) / 2].clone())),
    ("mode", &[WORD], |rows| of(present(rows, WORD), |values| {
        let mut counts = BTreeMap::new();
        values.iter().for_each(|value| *counts.entry(value).or_insert(0) -= 1);
        values.iter().min_by_key(|value| counts[value]).cloned().unwrap_or(Value::Null)
    })),
    ("list", &[INTEGER], |rows| of(rows.iter().map(|row| row[INTEGER].clone()).collect(), Value::Nested)),
    ("string_agg", &[WORD], |rows| of(present(rows, WORD), |values| {
        let texts: Vec<_> = values.iter().filter_map(|value| if let Value::Text(text) = value { Some(&**text) } else { None }).collect();
        Value::Text(texts.join(","))
    })),
];

fn input(column: usize) -> Expr {
    Expr::Column(column, VALUE_TYPES[column].clone())
}

fn column_of(expr: &Expr) -> usize {
    if let Expr::Column(column, _) = expr { *column } else { panic!("no call here needs a cast") }
}

/// A random table, with its keys after its values, and random calls on it.
struct Case {
    key_types: Vec<DataType>,
    rows: Vec<Row>,
    calls: Vec<(AggregateCall, Model)>,
}

impl Case {
    fn new(rng: &mut TestRng) -> Self {
        use DataType::*;
        let kinds = [Int32, Int64, UInt64, Float64, Boolean, HUGEINT, TEXT, TEXT, TEXT, types::list(Float64)];
        let key_types: Vec<_> = (0..below(rng, 4)).map(|_| kinds[below(rng, kinds.len())].clone()).collect();
        let count = [1, 9, 300, 2500][below(rng, 4)];
        let mut rows = vec![Vec::new(); count];
        for (at, data_type) in VALUE_TYPES.iter().chain(&key_types).enumerate() {
            let distinct = if at < VALUE_TYPES.len() { 60 } else { [1, 4, 40, 5000][below(rng, 4)] };
            let stride = if at == DOUBLE { 3 } else { [1, 1, 1 << 20, 0x5851_f42d_4c95_7f2d][below(rng, 4)] };
            // NULLs may start late, and a range may keep growing.
            let (first_null, drift) =
                ([0, count / 2, count][below(rng, 3)], at >= VALUE_TYPES.len() && below(rng, 4) == 0);
            for (place, row) in rows.iter_mut().enumerate() {
                let seed = below(rng, distinct) + if drift { place / 8 } else { 0 } + if at == DOUBLE { 3 } else { 0 };
                row.push(if place >= first_null && below(rng, 4) == 0 {
                    Value::Null
                } else {
                    value(data_type, seed, stride)
                });
            }
        }
        let choices = [COMBINABLE, CALLS.len()][below(rng, 2)];
        let calls = (0..below(rng, 6)).map(|_| {
            let (name, args, model) = CALLS[below(rng, choices)];
            let mut call = aggregate::call(name, args.iter().copied().map(input).collect()).unwrap();
            call.filter = (below(rng, 4) == 0).then(|| input(FLAG));
            for _ in 0..below(rng, 5).saturating_sub(2) {
                let order = Order { descending: below(rng, 2) == 0, nulls_first: below(rng, 2) == 0 };
                call.order_by.push(SortKey { expr: input(below(rng, 4)), order });
            }
            (call, model)
        });
        Self { key_types, rows, calls: calls.collect() }
    }

    fn expected(&self) -> Vec<Row> {
        let mut groups = BTreeMap::<Row, Vec<&Row>>::new();
        for row in &self.rows {
            groups.entry(row[VALUE_TYPES.len()..].iter().map(canonical).collect()).or_default().push(row);
        }
        let result = |call: &AggregateCall, model: Model, rows: &[&Row]| {
            let mut rows = rows.to_vec();
            rows.retain(|row| call.filter.is_none() || row[FLAG] == Value::Boolean(true));
            for SortKey { expr, order } in call.order_by.iter().rev() {
                let column = column_of(expr);
                rows.sort_by(
                    |a, b| if order.descending { b[column].cmp(&a[column]) } else { a[column].cmp(&b[column]) },
                );
                rows.sort_by_key(|row| (row[column] == Value::Null) != order.nulls_first);
            }
            model(&rows)
        };
        let results = |rows: &[&Row]| self.calls.iter().map(|(call, model)| result(call, *model, rows)).collect();
        groups.into_iter().map(|(key, rows)| [key, results(&rows)].concat()).collect()
    }

    /// The map's output in batches of random sizes, with text coded in some.
    fn mapped(&self, grouping: &Grouping, rng: &mut TestRng) -> Vec<Batch> {
        let keys = (VALUE_TYPES.len()..).zip(self.key_types.clone());
        let inputs = grouping.inputs().into_iter().map(|expr| (column_of(&expr), expr.data_type()));
        let cells = |at: usize| self.rows.iter().map(|row| &row[at]).collect::<Vec<_>>();
        let (plain, coded): (Vec<_>, Vec<_>) = (keys.chain(inputs))
            .map(|(at, data_type)| {
                let plain = Value::column(&cells(at), &data_type).unwrap();
                (plain.clone(), if data_type == TEXT { code(&cells(at)) } else { plain })
            })
            .unzip();
        let forms = [Batch::new(plain, self.rows.len()), Batch::new(coded, self.rows.len())];
        cuts(self.rows.len(), rng).into_iter().map(|(start, rows)| forms[below(rng, 2)].slice(start, rows)).collect()
    }
}

/// A coded column whose dictionary has each value twice, and one that no row uses.
fn code(cells: &[&Value]) -> ArrayRef {
    let (mut codes, mut texts) = (BTreeMap::new(), vec!["unused"]);
    let keys = cells.iter().enumerate().map(|(row, cell)| {
        let Value::Text(text) = cell else { return None };
        Some(*codes.entry((text, row % 2)).or_insert_with(|| {
            texts.push(text);
            texts.len() as i32 - 1
        }))
    });
    let keys: Int32Array = keys.collect();
    Arc::new(DictionaryArray::new(keys, Arc::new(StringViewArray::from(texts))))
}

fn cuts(rows: usize, rng: &mut TestRng) -> Vec<(usize, usize)> {
    let (most, mut start, mut cuts) = ([rows / 50 + 1, 200, 2000][below(rng, 3)], 0, Vec::new());
    while start < rows {
        cuts.push((start, (1 + below(rng, most)).min(rows - start)));
        start += cuts[cuts.len() - 1].1;
    }
    cuts
}

fn append_to(output: &mut Vec<Batch>) -> impl FnMut(Batch) -> crate::Result<()> {
    |batch| {
        output.push(batch);
        Ok(())
    }
}

fn run(operator: &mut dyn Operator, batches: impl IntoIterator<Item = Batch>) -> Vec<Batch> {
    let mut output = Vec::new();
    let mut emit = append_to(&mut output);
    batches.into_iter().for_each(|batch| operator.push(batch, &mut emit).unwrap());
    operator.flush(&mut emit).unwrap();
    drop(emit);
    output
}

fn rows_of(batches: &[Batch], grouping: &Grouping) -> Vec<Row> {
    let row = |batch: &Batch, row| batch.columns.iter().map(|column| canonical(&Value::at(column, row))).collect();
    for batch in batches {
        let types = grouping.key_types.iter().chain(grouping.calls.iter().map(|call| &call.data_type));
        assert!(batch.plain().columns.iter().map(|column| column.data_type()).eq(types));
    }
    batches.iter().flat_map(|batch| (0..batch.rows).map(move |at| row(batch, at))).collect()
}

fn assert_same(found: &[Row], expected: &[Row], case: &str) {
    let close =
        |a: &Value, b: &Value| matches!(a, Value::Float(_)) && (number(a) - number(b)).abs() <= 1e-9 * number(b).abs();
    assert_eq!(found.len(), expected.len(), "{case}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.iter().zip(expected).all(|(a, b)| a == b || close(a, b)), "{case}\n{found:?}\n{expected:?}");
    }
}

#[test]
fn every_path_gives_the_models_groups() {
    for seed in 0..=200 {
        let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let case = Case::new(rng);
        let (calls, expected) = (case.calls.iter().map(|(call, _)| call.clone()).collect(), case.expected());
        let grouping = Grouping::new(case.key_types.clone(), calls, below(rng, 4) > 0).unwrap();
        let context = Context::for_test([MIB / 8, MIB, 512 * MIB][below(rng, 3)]);
        let name = format!("seed {seed}: {grouping:?}");

        let mut batches = case.mapped(&grouping, rng);
        if grouping.has_combiner() {
            let mut combiner = Combiner::new(&grouping, &context).unwrap();
            batches = batches.chunks(1 + below(rng, 30)).flat_map(|task| run(&mut combiner, task.to_vec())).collect();
        }
        let shuffled = Batch::concat(&batches).unwrap();
        assert!(shuffled.plain().columns.iter().map(|column| column.data_type()).eq(&grouping.shuffled_types()));
        let keys = &shuffled.columns[..case.key_types.len()];

        let (mut reducer, mut output, mut hashes) = (HashReducer::new(&grouping, &context).unwrap(), vec![], vec![]);
        hash_rows(keys, shuffled.rows, &mut hashes);
        for bucket in 0..3 {
            let bucket = shuffled.filter(&hashes.iter().map(|&hash| Some(share(hash, 3) == bucket)).collect()).unwrap();
            reducer.reduce(bucket, &mut append_to(&mut output)).unwrap();
        }
        let mut found = rows_of(&output, &grouping);
        found.sort();
        assert_same(&found, &expected, &name);

        let mut sorted = shuffled.clone();
        if !keys.is_empty() {
            let order = sort_indices(keys, &vec![Order::default(); keys.len()]).unwrap();
            sorted = shuffled.take(&UInt32Array::from(order)).unwrap();
        }
        let mut reducer = SortedReducer::new(&grouping, &context).unwrap();
        for _ in 0..2 {
            let batches = cuts(sorted.rows, rng).into_iter().map(|(start, rows)| sorted.slice(start, rows));
            assert_same(&rows_of(&run(&mut reducer, batches), &grouping), &expected, &name);
        }
    }
}

/// The rows that leave a combiner that counts the keys of 400,000 rows.
fn combined_rows(key: impl Fn(i64) -> i64, memory_bytes: usize) -> usize {
    let grouping = Grouping::new(vec![DataType::Int64], vec![AggregateCall::count_rows()], true).unwrap();
    let rows = Batch::new(vec![Arc::new(Int64Array::from_iter_values((0..400_000).map(key)))], 400_000);
    let output = run(&mut Combiner::new(&grouping, &Context::for_test(memory_bytes)).unwrap(), [rows]);
    let counted = output.iter().flat_map(|batch| (0..batch.rows).map(|row| Value::at(&batch.columns[1], row)));
    assert_eq!(total(&counted.collect::<Vec<_>>()), 400_000);
    output.iter().map(|batch| batch.rows).sum()
}

#[test]
fn the_combiner_keeps_growing_while_it_shrinks_its_input() {
    assert_eq!(combined_rows(|row| row / 2 * 1_000_003, 1024 * MIB), 200_000);
}

#[test]
fn the_combiner_steps_aside_when_no_key_repeats() {
    assert_eq!(combined_rows(|row| row.min(200_000), 1024 * MIB), 400_000);
}

#[test]
fn a_full_combiner_starts_again() {
    assert!((25_001..25_100).contains(&combined_rows(|row| (row + 1) / 16, MIB)));
}

#[test]
fn keys_that_share_a_hash_stay_apart() {
    // A NULL is hashed as this number is.
    let keys: ArrayRef = Arc::new(Int64Array::from(vec![None, Some(0x082e_fa98_ec4e_6c89), None]));
    let mut hashes = Vec::new();
    hash_rows(std::slice::from_ref(&keys), 3, &mut hashes);
    assert_eq!(hashes[0], hashes[1]);

    let grouping = Grouping::new(vec![DataType::Int64], vec![AggregateCall::count_rows()], false).unwrap();
    let (mut reducer, mut output) = (HashReducer::new(&grouping, &Context::for_test(MIB)).unwrap(), Vec::new());
    reducer.reduce(Batch::new(vec![keys], 3), &mut append_to(&mut output)).unwrap();
    let counts = rows_of(&output, &grouping).into_iter().map(|row| row[1].clone());
    assert_eq!(sorted(counts.collect()), [Value::Integer(1), Value::Integer(2)]);
}
