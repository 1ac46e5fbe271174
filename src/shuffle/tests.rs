//! Holds sort, merge and the whole shuffle to a simple model: a stable sort of [`Value`]s.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::sizing::Volume;
use super::*;
use crate::context::Context;
use crate::data::hash::{hash_rows, share};
use crate::data::{Batch, Operator, Order, Value, types};
use crate::memory::KIB;
use crate::settings::Settings;
use crate::spill::frame;
use crate::spill::segment::Codec;

type Row = Vec<Value>;

/// Rows of some keys and then their own position.
#[derive(Debug, Clone)]
struct Table {
    types: Vec<DataType>,
    keys: Vec<SortColumn>,
    rows: Vec<Row>,
}

fn values(data_type: &DataType) -> BoxedStrategy<Value> {
    let integers = |least: i128, most: i128| {
        prop_oneof![least..=most, least.max(-3)..4, Just(least), Just(most)].prop_map(Value::Integer).boxed()
    };
    let texts = ("|a|https://example\\.com/items/", "[ab\0é]{0,9}").prop_map(|(head, tail)| head + &tail);
    let valid = match data_type {
        DataType::Boolean => any::<bool>().prop_map(Value::Boolean).boxed(),
        DataType::Int8 => integers(i8::MIN.into(), i8::MAX.into()),
        DataType::Int32 => integers(i32::MIN.into(), i32::MAX.into()),
        DataType::Int64 => integers(i64::MIN.into(), i64::MAX.into()),
        DataType::UInt64 => integers(0, u64::MAX.into()),
        DataType::Decimal128(..) => integers(1 - 10i128.pow(38), 10i128.pow(38) - 1),
        DataType::Float64 => {
            let edges = prop::sample::select(vec![0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.5]);
            prop_oneof![any::<f64>(), edges].prop_map(Value::float).boxed()
        }
        DataType::Utf8View => texts.prop_map(Value::Text).boxed(),
        DataType::BinaryView => texts.prop_map(|text| Value::Blob(text.into())).boxed(),
        _ => prop::collection::vec(values(&DataType::Int8), 0..3).prop_map(Value::Nested).boxed(),
    };
    prop_oneof![9 => valid, 1 => Just(Value::Null)].boxed()
}

/// Each column draws on a few values or on many, with or without NULLs, and the rows may be sorted already.
fn tables(most_rows: usize) -> impl Strategy<Value = Table> {
    use DataType::*;
    let kinds = [Boolean, Int8, Int32, Int64, Int64, UInt64, types::HUGEINT, Float64, Utf8View, Utf8View, BinaryView];
    let column = prop::sample::select([&kinds[..], &[types::list(Int8)]].concat()).prop_flat_map(|data_type| {
        let pool = prop::collection::vec(values(&data_type), 1..4);
        let pool = prop_oneof![1 => pool, 2 => prop::collection::vec(values(&data_type), 100..200)];
        (Just(data_type), pool, any::<[bool; 3]>())
    });
    (prop::collection::vec(column, 1..4), 0..most_rows, any::<u64>(), 0..6).prop_map(
        |(columns, rows, mut seed, shape)| {
            let (mut types, mut keys, mut pools) = (Vec::new(), Vec::new(), Vec::new());
            for (data_type, mut pool, [descending, nulls_first, has_nulls]) in columns {
                let first = pool[0].clone();
                pool.retain(|value| has_nulls || *value != Value::Null);
                pool.push(first);
                keys.push((types.len(), Order { descending, nulls_first }));
                types.push(data_type);
                pools.push(pool);
            }
            let mut pick = |pool: &Vec<Value>| {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                pool[if shape == 0 && seed >> 63 == 0 { 0 } else { (seed >> 33) as usize % pool.len() }].clone()
            };
            types.push(Int32);
            let mut table =
                Table { types, keys, rows: (0..rows).map(|_| pools.iter().map(&mut pick).collect()).collect() };
            if let 1 | 2 = shape {
                table.rows = table.sorted();
            }
            if shape == 2 {
                table.rows.reverse();
            }
            table.rows.iter_mut().zip(0..).for_each(|(row, position)| row.push(Value::Integer(position)));
            table
        },
    )
}

impl Table {
    fn compare(&self, left: &Row, right: &Row) -> Ordering {
        let canonical = |value: &Value| {
            if let Value::Float(number) = value { Value::float(number.get() + 0.0) } else { value.clone() }
        };
        let key = |&(at, order): &SortColumn| {
            let has_null = left[at] == Value::Null || right[at] == Value::Null;
            let ordering = canonical(&left[at]).cmp(&canonical(&right[at]));
            if if has_null { order.nulls_first } else { order.descending } { ordering.reverse() } else { ordering }
        };
        self.keys.iter().map(key).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn sorted(&self) -> Vec<Row> {
        let mut rows = self.rows.clone();
        rows.sort_by(|left, right| self.compare(left, right));
        rows
    }

    fn orders(&self) -> Vec<Order> {
        self.keys.iter().map(|key| key.1).collect()
    }

    fn batch(&self, rows: &[Row], is_coded: bool) -> Batch {
        let column = |(at, data_type): (usize, &DataType)| {
            let cells: Vec<_> = rows.iter().map(|row| &row[at]).collect();
            if is_coded && *data_type == types::TEXT {
                coded(&cells)
            } else {
                Value::column(&cells, data_type).unwrap()
            }
        };
        Batch::new(self.types.iter().enumerate().map(column).collect(), rows.len())
    }
}

fn coded(cells: &[&Value]) -> ArrayRef {
    let mut texts = vec!["unused"];
    let mut code = |text| {
        texts.iter().position(|&known| known == text).unwrap_or_else(|| {
            texts.push(text);
            texts.len() - 1
        })
    };
    let codes: Int32Array =
        cells.iter().map(|cell| if let Value::Text(text) = cell { Some(code(text) as i32) } else { None }).collect();
    Arc::new(DictionaryArray::new(codes, Arc::new(StringViewArray::from(texts))))
}

fn append(rows: &mut Vec<Row>, batch: &Batch) -> crate::Result<()> {
    rows.extend((0..batch.rows).map(|row| batch.columns.iter().map(|column| Value::at(column, row)).collect()));
    Ok(())
}

/// With `room_bytes`, no more stays in memory, and only two spills merge at once.
fn shuffle(table: &Table, bucketing: Bucketing, room_bytes: Option<usize>) -> (Shuffled, Context) {
    let settings = Settings { threads: 2, memory_limit_bytes: 512 * KIB, merge_factor: Some(2), ..Settings::default() };
    let context = Context::new(&settings, Arc::default());
    let taken = room_bytes.map(|bytes| context.pool.overdraw(context.budget.shared_bytes - bytes));
    let shuffle = Shuffle::new(table.types.clone(), bucketing, true, &context);
    let mut writers = [shuffle.writer(), shuffle.writer()];
    // Tasks end out of order.
    let mut tasks: Vec<_> = table.rows.chunks(150).enumerate().collect();
    tasks.sort_by_key(|(task, _)| task ^ 1);
    for (task, rows) in tasks {
        rows.chunks(60).for_each(|rows| writers[task % 2].push(task, &table.batch(rows, task % 3 > 0)).unwrap());
        writers[task % 2].end_task(task).unwrap();
    }
    drop(writers);
    // With some room, reducers get more, so that they read disk partitions.
    let _taken = taken.filter(|_| room_bytes == Some(0));
    (shuffle.finish().unwrap().compact(true, &|count, work| work(&mut (0..count))).unwrap(), context)
}

fn rooms() -> impl Strategy<Value = Option<usize>> {
    prop::sample::select(vec![None, Some(0), Some(100 * KIB)])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_sort_in_memory_is_the_models(table in tables(1500), is_coded: bool) {
        let batch = table.batch(&table.rows, is_coded);
        let order = sort_indices(&batch.columns[..table.keys.len()], &table.orders()).unwrap();
        let sorted: Vec<_> = order.iter().map(|&row| table.rows[row as usize].clone()).collect();
        prop_assert!(sorted == table.sorted());
    }

    #[test]
    fn words_sort_as_the_standard_library_does(words in prop::collection::vec(any::<u64>(), 0..3000), mask: u64, shift in 0..60) {
        let mut words: Vec<_> = words.iter().map(|word| word & (mask >> shift)).collect();
        let mut expected = words.clone();
        expected.sort_unstable();
        radix::sort_words(&mut words, 0, &mut Vec::new());
        prop_assert!(words == expected);
    }

    #[test]
    fn a_merge_in_many_passes_is_the_models(table in tables(900)) {
        let context = Context::for_test(512 * KIB);
        let _no_room = context.pool.overdraw(context.budget.shared_bytes);
        let mut sorter = Sorter::new(table.types.clone(), table.keys.clone(), 4 * KIB, &context);
        for (at, rows) in table.rows.chunks(70).enumerate() {
            sorter.push(table.batch(rows, at % 2 == 0), &mut |_| unreachable!()).unwrap();
        }
        let mut rows = Vec::new();
        sorter.flush(&mut |batch| append(&mut rows, &batch)).unwrap();
        prop_assert!(rows == table.sorted());
        prop_assert!(table.rows.len() < 400 || context.counters.merge_passes.get() > 1);
    }

    #[test]
    fn ranges_keep_the_order_whatever_the_sample(table in tables(900), sampled in 1..900_usize, buckets in 1..40_usize) {
        let sample = table.batch(&table.rows[..sampled.min(table.rows.len())], false);
        let sample = sample.select(&Vec::from_iter(0..table.keys.len()));
        let ranges = Ranges::new(Some(&sample).filter(|sample| sample.rows > 0), &table.orders(), buckets).unwrap();
        let (rows, mut buckets) = (table.sorted(), Vec::new());
        ranges.assign(&Keys::of(&table.batch(&rows, true), &table.keys), rows.len(), &mut Vec::new(), &mut buckets);
        for at in 1..rows.len() {
            let (is_tied, is_together) = (table.compare(&rows[at - 1], &rows[at]).is_eq(), buckets[at - 1] == buckets[at]);
            prop_assert!(buckets[at - 1] <= buckets[at]);
            prop_assert!(!is_tied || is_together);
            prop_assert!(is_tied || !is_together || !ranges.constant[usize::from(buckets[at])]);
        }
    }

    #[test]
    fn a_range_shuffle_is_a_stable_sort(table in tables(1500), room_bytes in rooms(), split_bytes in prop::option::of(Just(2 * KIB))) {
        let bucketing = Bucketing::Range(RangeBucketing { keys: table.keys.clone(), reducers: 1, ranges: None, expected: Volume::default() });
        let (shuffled, context) = shuffle(&table, bucketing, room_bytes);
        let (mut reader, mut rows) = (SpanReader::new(&shuffled), Vec::new());
        for span in shuffled.spans(split_bytes).unwrap() {
            prop_assert_eq!(span.rank, rows.len());
            reader.read_sorted(&span, &table.keys, &mut |batch| append(&mut rows, &batch)).unwrap();
        }
        prop_assert!(rows == table.sorted());
        prop_assert!(room_bytes != Some(0) || table.rows.len() < 500 || context.counters.merge_passes.get() > 1);
    }

    #[test]
    fn a_hash_shuffle_brings_equal_keys_together_in_input_order(table in tables(1500), room_bytes in rooms(), buckets in 1..20_usize) {
        let bucketing = Bucketing::Hash { keys: (0..table.keys.len()).collect(), reducers: 1, buckets };
        let (shuffled, _) = shuffle(&table, bucketing, room_bytes);
        let mut found = Table { rows: Vec::new(), ..table.clone() };
        for span in shuffled.spans(None).unwrap() {
            let start = found.rows.len();
            SpanReader::new(&shuffled).read(&span, KIB, &mut |batch| append(&mut found.rows, &batch)).unwrap();
            found.rows[start..].iter_mut().for_each(|row| row.push(Value::Integer(span.rank as i128)));
        }
        let mut rows = found.sorted();
        prop_assert!(rows.windows(2).all(|pair| table.compare(&pair[0], &pair[1]).is_ne() || pair[0].last() == pair[1].last()));
        rows.iter_mut().for_each(|row| row.truncate(table.types.len()));
        prop_assert!(rows == table.sorted());
    }

    #[test]
    fn a_frame_comes_back_whole_or_not_at_all(table in tables(300), compress: bool, damaged: prop::sample::Index) {
        prop_assume!(!table.rows.is_empty());
        let (codec, mut framed, mut rows) = (Codec::portable(table.types.clone()), Vec::new(), Vec::new());
        frame::append(&mut framed, &[&codec.encode(&table.batch(&table.rows, true)).unwrap()], compress);
        append(&mut rows, &codec.decode(&frame::open(&Buffer::from(&framed[..])).unwrap()).unwrap()).unwrap();
        prop_assert!(rows == table.rows);
        *damaged.get_mut(&mut framed) ^= 4;
        prop_assert!(frame::open(&Buffer::from(&framed[..])).is_none());
    }

    #[test]
    fn a_damaged_segment_gives_valid_columns_or_an_error(table in tables(40), changes: [(prop::sample::Index, u8); 32]) {
        prop_assume!(!table.rows.is_empty());
        let codec = Codec::portable(table.types.clone());
        let whole = codec.encode(&table.batch(&table.rows, true)).unwrap();
        for (place, byte) in changes {
            let mut segment = whole.clone();
            *place.get_mut(&mut segment) = byte;
            for segment in [&segment[..], &whole[..place.index(whole.len())]] {
                let batch = codec.decode(&[segment.into()]);
                batch.iter().flat_map(|batch| &batch.columns).for_each(|column| column.to_data().validate_full().unwrap());
            }
        }
    }

    #[test]
    fn a_partial_sort_gives_each_reducer_its_hashes_in_order(table in tables(1500), room_bytes in rooms()) {
        let range = RangeBucketing { keys: table.keys.clone(), reducers: 3, ranges: None, expected: Volume::default() };
        let (shuffled, _) = shuffle(&table, Bucketing::Range(range), room_bytes);
        let (mut reader, mut found) = (SpanReader::new(&shuffled), vec![Vec::new(); 3]);
        for span in shuffled.spans(None).unwrap() {
            let rows = &mut found[shuffled.reducer_of(span.buckets.start)];
            reader.read_sorted(&span, &table.keys, &mut |batch| append(rows, &batch)).unwrap();
        }
        let (sorted, mut hashes, mut expected) = (table.sorted(), Vec::new(), vec![Vec::new(); 3]);
        hash_rows(&table.batch(&sorted, false).columns[..table.keys.len()], sorted.len(), &mut hashes);
        sorted.into_iter().zip(hashes).for_each(|(row, hash)| expected[share(hash, 3)].push(row));
        prop_assert!(found == expected);
    }
}

#[test]
fn keys_go_where_hadoop_sends_their_writables() {
    let partition = |value: Value, data_type| {
        hadoop_partitions(&[Value::column(&[&value], &data_type).unwrap()], 1, i32::MAX as usize)[0]
    };
    assert_eq!(partition(Value::Text("ab".into()), types::TEXT), (31 + 97) * 31 + 98);
    // The bytes of é are negative.
    assert_eq!(partition(Value::Text("é".into()), types::TEXT), ((31 - 61) * 31 - 87) & i32::MAX);
    assert_eq!(partition(Value::Integer((1 << 40) + 7), DataType::Int64), 7);
    assert_eq!(partition(Value::float(0.1), DataType::Float64), 0x1999_999a);
    assert_eq!(partition(Value::Boolean(false), DataType::Boolean), 1);
    assert_eq!(partition(Value::Null, DataType::Int32), 0);
}
