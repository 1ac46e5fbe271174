//! Files of every type and shape, between our writer and reader and those of the `parquet` crate.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::*;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression as Codec, Encoding};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;

use super::{Footer, ParquetFormat, Reader};
use crate::context::Context;
use crate::data::{Batch, Column, Order, Scalar, Value, types};
use crate::error::Result;
use crate::expr::{Comparison, Expr, compare};
use crate::format::writer::{Block, Compression, FileFormat, ParquetOptions};
use crate::memory::MIB;
use crate::storage::StoredFile;

struct Random(u64);

impl Random {
    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xd6e8_feb8_6659_fd93);
        product as u64 ^ (product >> 64) as u64
    }

    fn below(&mut self, end: usize) -> usize {
        self.word() as usize % end
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Numbers in one of the shapes that call for different encodings.
    fn numbers(&mut self, rows: usize) -> Vec<i64> {
        let (shape, base, few) = (self.below(6), self.word() as i64 >> self.below(64), self.pick(&[1, 3, 50, 900]));
        let number = |row: usize| match shape {
            0 => self.word() as i64,
            1 => base.wrapping_add(self.below(few) as i64),
            2 => base.wrapping_add((row * few + self.below(few)) as i64),
            3 => Random((row / few) as u64).word() as i64,
            4 if row > rows / 2 => self.word() as i64,
            _ => Random(self.below(few) as u64).word() as i64,
        };
        (0..rows).map(number).collect()
    }

    fn nulls(&mut self, rows: usize) -> Option<NullBuffer> {
        let percent = self.pick(&[0, 0, 0, 1, 40, 99, 100]);
        (percent > 0).then(|| (0..rows).map(|_| self.below(100) >= percent).collect())
    }

    fn offsets(&mut self, rows: usize) -> (OffsetBuffer<i32>, usize) {
        let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| self.below(4)));
        (offsets.clone(), offsets[rows] as usize)
    }

    fn column(&mut self, data_type: &DataType, rows: usize) -> ArrayRef {
        let (nulls, numbers) = (self.nulls(rows), self.numbers(rows).into_iter());
        let values: ArrayRef = match data_type {
            DataType::Null => return new_null_array(data_type, rows),
            DataType::Boolean => Arc::new(BooleanArray::from(Vec::from_iter(numbers.map(|number| number & 1 == 1)))),
            DataType::Utf8View | DataType::BinaryView => {
                let (prefix, repeats) =
                    (self.pick(&["", "é/", "https://example.com/catalog/"]), self.pick(&[1, 1, 20]));
                let text = |number: i64| {
                    format!("{prefix}{:x}", number as u64 >> (number & 63))
                        .repeat(repeats * (number % 7).min(1).unsigned_abs() as usize % 21)
                };
                cast(&StringViewArray::from_iter_values(numbers.map(text)), data_type).unwrap()
            }
            DataType::Decimal64(..) => Arc::new(Int64Array::from_iter_values(numbers.map(|number| number / 10))),
            DataType::Decimal128(..) => {
                let factor = self.pick(&[1, 1 << 60]);
                Arc::new(Decimal128Array::from_iter_values(numbers.map(|number| i128::from(number) * factor)))
            }
            DataType::List(item) => {
                let (offsets, items) = self.offsets(rows);
                Arc::new(ListArray::new(item.clone(), offsets, self.column(item.data_type(), items), None))
            }
            DataType::Struct(fields) => {
                let members = fields.iter().map(|field| self.column(field.data_type(), rows)).collect();
                Arc::new(StructArray::new(fields.clone(), members, None))
            }
            DataType::Map(entry, _) => {
                let (DataType::Struct(pair), (offsets, items)) = (entry.data_type(), self.offsets(rows)) else {
                    panic!()
                };
                let keys = Arc::new(Int64Array::from_iter_values(0..items as i64));
                let entries = StructArray::new(pair.clone(), vec![keys, self.column(pair[1].data_type(), items)], None);
                Arc::new(MapArray::new(entry.clone(), offsets, entries, None, false))
            }
            _ => match data_type.primitive_width() {
                Some(1) => Arc::new(Int8Array::from_iter_values(numbers.map(|number| number as i8))),
                Some(2) => Arc::new(Int16Array::from_iter_values(numbers.map(|number| number as i16))),
                Some(4) => Arc::new(Int32Array::from_iter_values(numbers.map(|number| number as i32))),
                _ => Arc::new(Int64Array::from_iter_values(numbers)),
            },
        };
        make_array(values.to_data().into_builder().data_type(data_type.clone()).nulls(nulls).build().unwrap())
    }

    /// A few columns of any types.
    fn table(&mut self, most_rows: usize) -> Batch {
        use DataType::*;
        let point =
            Struct(vec![Field::new("x", Float64, true), Field::new("tags", types::list(types::TEXT), true)].into());
        let mut choices =
            vec![Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
        choices.extend([
            Date32,
            types::TIMESTAMP,
            Timestamp(TimeUnit::Nanosecond, None),
            types::timestamp_tz(),
            types::TIME,
        ]);
        choices.extend([
            Decimal64(18, 2),
            types::HUGEINT,
            types::BLOB,
            types::TEXT,
            types::TEXT,
            types::TEXT,
            types::TEXT,
        ]);
        choices.extend([
            types::list(types::list(Int32)),
            types::list(point.clone()),
            types::map(Int64, Boolean),
            point,
        ]);
        let rows = 1 + self.below(most_rows) / self.pick(&[1, 1, 50]);
        let types: Vec<_> = (0..3).map(|_| self.pick(&choices)).collect();
        Batch::new(types.iter().map(|data_type| self.column(data_type, rows)).collect(), rows)
    }
}

fn single(column: impl Array + 'static) -> Batch {
    let rows = column.len();
    Batch::new(vec![Arc::new(column)], rows)
}

fn options(compression: Compression, row_group_rows: Option<usize>) -> ParquetOptions {
    ParquetOptions { compression, row_group_rows, ..ParquetOptions::default() }
}

fn write(batches: &[Batch], sorted_by: &[(usize, Order)], options: &ParquetOptions, memory: usize) -> Result<Vec<u8>> {
    let first = batches[0].plain();
    let columns =
        first.columns.iter().enumerate().map(|(at, column)| Column::new(format!("c{at}"), column.data_type().clone()));
    let format = ParquetFormat::new(&columns.collect::<Vec<_>>(), sorted_by, options, &Context::for_test(memory))?;
    let (mut bytes, mut encoder) = (Vec::new(), format.encoder());
    let mut file = format.begin(&mut bytes).unwrap();
    let mut emit = |block: Block| {
        file.place(&block, &mut bytes).unwrap();
        bytes.extend(block.buffers.concat());
        Ok(())
    };
    batches.iter().try_for_each(|batch| encoder.push(batch.clone(), &mut emit))?;
    encoder.flush(&mut emit)?;
    file.finish(&mut bytes).unwrap();
    Ok(bytes)
}

fn write_default(table: &Batch) -> Result<Vec<u8>> {
    write(std::slice::from_ref(table), &[], &options(Compression::Snappy, None), 1024 * MIB)
}

fn schema(table: &Batch) -> SchemaRef {
    let field = |(at, column): (usize, &ArrayRef)| Field::new(format!("c{at}"), column.data_type().clone(), true);
    Arc::new(Schema::new(table.columns.iter().enumerate().map(field).collect::<Vec<_>>()))
}

fn write_with_crate(table: &Batch, properties: WriterProperties) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), schema(table), Some(properties)).unwrap();
    writer.write(&RecordBatch::try_new(schema(table), table.columns.clone()).unwrap()).unwrap();
    writer.into_inner().unwrap()
}

/// Reads a file that should hold `table`, and gives it the same types.
fn read_with_crate(bytes: &[u8], table: &Batch) -> Vec<ArrayRef> {
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(
        bytes::Bytes::from(bytes.to_vec()),
        ArrowReaderOptions::new(),
    );
    let batch = builder.unwrap().with_batch_size(table.rows).build().unwrap().next().unwrap().unwrap();
    batch.columns().iter().zip(&table.columns).map(|(read, given)| cast(read, given.data_type()).unwrap()).collect()
}

fn metadata(bytes: &[u8]) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.to_vec())).unwrap()
}

/// The batches of a scan, which takes each row group in two calls.
fn scan(bytes: &[u8], filter: Option<&Expr>, hint: Option<&Expr>, memory: usize) -> Result<Vec<Batch>> {
    let (file, context) = (tempfile::NamedTempFile::new().unwrap(), Context::for_test(memory));
    std::fs::write(&file, bytes).unwrap();
    let file = StoredFile::local(file.path())?.open()?;
    let footer = Arc::new(Footer::read(&file, &context)?);
    let columns: Vec<_> = (0..footer.columns.len()).collect();
    let (mut reader, mut batches) = (Reader::new(file, footer.clone(), &columns, filter, &context)?, Vec::new());
    for (group, &rows) in footer.group_rows().iter().enumerate() {
        for part in [0..rows / 3, rows / 3..rows] {
            reader.read(group, part, &|| hint.cloned(), &mut |batch| {
                batches.push(batch);
                Ok(())
            })?;
        }
    }
    Ok(batches)
}

fn read(bytes: &[u8], memory: usize) -> Vec<ArrayRef> {
    Batch::concat(&scan(bytes, None, None, memory).unwrap()).unwrap().plain().columns
}

/// The same rows, with text coded through a dictionary that repeats each value.
fn coded(batch: Batch) -> Batch {
    let code = |column: &ArrayRef| -> ArrayRef {
        let Some(texts) = column.as_string_view_opt() else { return column.clone() };
        let entries = StringViewArray::from_iter_values(texts.iter().chain(texts).map(Option::unwrap_or_default));
        let keys = (0..texts.len()).map(|row| (row + row % 2 * texts.len()) as i32).collect();
        Arc::new(DictionaryArray::new(Int32Array::new(keys, texts.nulls().cloned()), Arc::new(entries)))
    };
    Batch::new(batch.columns.iter().map(code).collect(), batch.rows)
}

fn test_of(table: &Batch, column: usize, op: Comparison, value: Value) -> Expr {
    let data_type = table.columns[column].data_type();
    compare(op, Expr::Column(column, data_type.clone()), Expr::Literal(Scalar::new(value, data_type.clone()))).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn both_readers_read_what_we_write(seed: u64) {
        use Compression::*;
        let mut random = Random(seed);
        let table = random.table(4000);
        let batches = table.chunks(random.pick(&[97, 1500, 9000])).collect::<Vec<_>>().into_iter();
        let batches: Vec<_> = batches.map(|batch| if random.below(3) == 0 { coded(batch) } else { batch }).collect();
        let compression = random.pick(&[Snappy, Snappy, Snappy, None, Gzip, Zstd, Lz4, Brotli]);
        let options = options(compression, random.pick(&[Option::None, Some(1100)]));
        let options = ParquetOptions { is_version_1: random.below(3) == 0, ..options };
        let bytes = write(&batches, &[], &options, random.pick(&[MIB, 1024 * MIB])).unwrap();
        prop_assert!(read(&bytes, random.pick(&[MIB, 1024 * MIB])) == table.columns);
        prop_assert!(read_with_crate(&bytes, &table) == table.columns);
    }

    #[test]
    fn we_read_what_the_crate_writes(seed: u64) {
        let mut random = Random(seed);
        let table = random.table(3000);
        let codecs = [Codec::UNCOMPRESSED, Codec::SNAPPY, Codec::LZ4, Codec::LZ4_RAW, Codec::ZSTD(Default::default())];
        let properties = WriterProperties::builder()
            .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
            .set_compression(random.pick(&codecs))
            .set_dictionary_page_size_limit(random.pick(&[1, 2000, MIB]))
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(random.pick(&[100, 700, 9000]));
        prop_assert!(read(&write_with_crate(&table, properties.build()), random.pick(&[MIB, 1024 * MIB])) == table.columns);
    }

    #[test]
    fn filters_and_statistics_lose_no_row(seed: u64) {
        use Comparison::*;
        let mut random = Random(seed);
        let table = random.table(3000);
        let bytes = write(std::slice::from_ref(&table), &[], &options(Compression::Snappy, Some(random.pick(&[40, 1300]))), 1024 * MIB).unwrap();
        let flat = (0..table.columns.len()).filter(|&at| !table.columns[at].data_type().is_nested() && !table.columns[at].data_type().is_null());
        let terms: Vec<_> = flat.map(|at| {
            let value = Value::at(&table.columns[at], random.below(table.rows));
            test_of(&table, at, random.pick(&[Equal, Less, GreaterOrEqual, NotEqual]), value)
        }).collect();
        for filter in terms.iter().cloned().chain((terms.len() > 1).then(|| Expr::And(terms.clone()))) {
            let expected = table.filter(&crate::expr::Program::new(&filter).unwrap().select(&table).unwrap()).unwrap();
            let empty = [table.slice(0, 0)];
            let filtered = Batch::concat(&[&empty[..], &scan(&bytes, Some(&filter), None, 8 * MIB).unwrap()].concat()).unwrap();
            prop_assert!(filtered.plain().columns == expected.columns);
            // A hint may let other rows through.
            let hinted = Batch::concat(&[&empty[..], &scan(&bytes, None, Some(&filter), 8 * MIB).unwrap()].concat()).unwrap();
            let hinted = hinted.filter(&crate::expr::Program::new(&filter).unwrap().select(&hinted).unwrap()).unwrap();
            prop_assert!(hinted.plain().columns == expected.columns);
        }
    }

    #[test]
    fn damage_gives_rows_or_an_error(seed: u64) {
        let mut random = Random(seed);
        let table = random.table(200);
        let version = random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]);
        let theirs = WriterProperties::builder().set_writer_version(version).set_dictionary_enabled(seed % 4 < 2).build();
        for bytes in [write_default(&table).unwrap(), write_with_crate(&table, theirs)] {
            prop_assert!(scan(&bytes[..random.below(bytes.len())], None, None, 128 * MIB).is_err());
            for _ in 0..12 {
                let (mut bytes, place) = (bytes.clone(), random.below(bytes.len()) / random.pick(&[1, 1, 8]));
                bytes[place] = random.word() as u8;
                for batch in scan(&bytes, None, None, 128 * MIB).unwrap_or_default() {
                    batch.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
                }
            }
        }
    }
}

#[test]
fn each_shape_of_data_gets_its_encoding() {
    use Encoding::*;
    let rows = || (0..70_000).map(|row| (row, Random(row).word()));
    let numbers =
        |number: fn(u64, u64) -> u64| single(UInt64Array::from_iter_values(rows().map(|(row, any)| number(row, any))));
    let texts = |text: fn(u64, u64) -> String| {
        single(StringViewArray::from_iter_values(rows().map(|(row, any)| text(row, any))))
    };
    for (table, encodings, most_bits) in [
        (numbers(|_, any| any), &[PLAIN][..], 65),
        (numbers(|row, any| 1000 * row + any % 100), &[DELTA_BINARY_PACKED], 9),
        (numbers(|_, any| any % 100), &[PLAIN, RLE_DICTIONARY], 8),
        (numbers(|_, any| any % 100 * 12345), &[PLAIN, RLE_DICTIONARY], 8),
        (texts(|_, any| format!("station number {}", any % 100)), &[PLAIN, RLE_DICTIONARY], 8),
        (texts(|_, any| format!("{any:016x}")), &[DELTA_LENGTH_BYTE_ARRAY], 130),
        (texts(|row, _| format!("https://example.com/{row:09}")), &[DELTA_BYTE_ARRAY], 16),
        (
            texts(|row, any| format!("{:x}", if row < 20_000 { 7 } else { any })),
            &[PLAIN, RLE_DICTIONARY, DELTA_LENGTH_BYTE_ARRAY],
            100,
        ),
    ] {
        let bytes = write_default(&table).unwrap();
        let mut used: Vec<_> =
            metadata(&bytes).row_group(0).column(0).encodings().filter(|&used| used != RLE).collect();
        used.retain(|used| !encodings.contains(used));
        assert_eq!(used, [], "besides {encodings:?}");
        assert!(8 * bytes.len() <= most_bits * table.rows, "{} bytes as {encodings:?}", bytes.len());
        assert!(read(&bytes, 8 * MIB) == table.columns && read_with_crate(&bytes, &table) == table.columns);
    }
}

#[test]
fn a_chunks_batches_share_their_dictionary() {
    let table = single(StringViewArray::from_iter_values((0..5000).map(|row| ["north", "south"][row % 2])));
    let batches = scan(&write_default(&table).unwrap(), None, None, 8 * MIB).unwrap();
    let dictionary = |batch: &Batch| batch.columns[0].as_any_dictionary().values().clone();
    assert!(batches.len() > 2 && batches.iter().all(|batch| Arc::ptr_eq(&dictionary(batch), &dictionary(&batches[0]))));
}

#[test]
fn rows_are_skipped_across_the_pieces_of_a_page() {
    let rows = 60_000;
    let text = |row: i64| "é".repeat(if row == 20_000 { 100_000 } else { row as usize % 23 });
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from_iter_values((0..rows as i32).map(|row| row % 14_009))),
        Arc::new(StringViewArray::from_iter((0..rows).map(|row| (row % 5 > 0 || row == 20_000).then(|| text(row))))),
        Arc::new(Int64Array::from_iter((0..rows).map(|row| (row % 7 > 0).then_some(row * row)))),
    ];
    let table = Batch::new(columns, rows as usize);
    let filter = test_of(&table, 0, Comparison::Equal, Value::at(&table.columns[0], 11));
    let expected = table.take(&UInt32Array::from_iter_values((11..rows as u32).step_by(14_009))).unwrap();
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    for (version, is_coded) in versions.into_iter().flat_map(|version| [(version, false), (version, true)]) {
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(Codec::SNAPPY)
            .set_dictionary_enabled(is_coded)
            .set_data_page_row_count_limit(usize::MAX);
        let found = scan(&write_with_crate(&table, properties.build()), Some(&filter), None, 32 * MIB).unwrap();
        assert!(Batch::concat(&found).unwrap().plain().columns == expected.columns);
    }
}

#[test]
fn nan_passes_a_filter_that_the_bounds_fail() {
    let table = single(Float64Array::from(vec![1.0, f64::NAN, 2.0]));
    let filter = test_of(&table, 0, Comparison::Greater, Value::float(5.0));
    for bytes in [write_default(&table).unwrap(), write_with_crate(&table, WriterProperties::default())] {
        let found = Batch::concat(&scan(&bytes, Some(&filter), None, MIB).unwrap()).unwrap();
        assert!(found.columns == [take(&table.columns[0], &UInt32Array::from(vec![1]), None).unwrap()]);
    }
}

#[test]
fn the_footer_has_the_order_and_the_bounds() {
    let numbers: ArrayRef = Arc::new(UInt32Array::from(vec![None, Some(u32::MAX), Some(1)]));
    let table = Batch::new(vec![Arc::new(Float32Array::from(vec![0.0; 3])), numbers], 3);
    let order = Order { descending: true, nulls_first: true };
    let metadata = metadata(&write(&[table], &[(1, order)], &options(Compression::Snappy, None), MIB).unwrap());
    let key = &metadata.row_group(0).sorting_columns().unwrap()[0];
    assert_eq!((key.column_idx, key.descending, key.nulls_first), (1, true, true));
    let known = |column| metadata.row_group(0).column(column).statistics().unwrap();
    let bounds = |column| [known(column).min_bytes_opt().unwrap(), known(column).max_bytes_opt().unwrap()];
    assert_eq!(bounds(0), [(-0f32).to_le_bytes(), 0f32.to_le_bytes()]);
    assert_eq!(bounds(1), [1u32.to_le_bytes(), u32::MAX.to_le_bytes()]);
    assert_eq!(known(1).null_count_opt(), Some(1));
}

#[test]
fn an_interval_is_written_exactly_or_refused() {
    let table = |days, nanos| single(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(14, days, nanos)]));
    assert!(read(&write_default(&table(3, 5_000_000)).unwrap(), MIB) == table(3, 5_000_000).columns);
    for refused in [table(-3, 0), table(3, 1000)] {
        assert!(
            write_default(&refused)
                .unwrap_err()
                .message()
                .starts_with("cannot write column 'c0' as Parquet: an INTERVAL")
        );
    }
}
