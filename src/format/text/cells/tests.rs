use arrow::array::{Array, AsArray};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::number::{DECLINED, long_integer};
use super::*;
use crate::data::{Scalar, Value, types};
use crate::expr::format;

/// The guessed type of a column, then its values.
fn read(texts: &[&str], either_mark: bool) -> String {
    let (formats, cells) = (Formats::new(&Spelling::default()).unwrap(), OwnedCells::new(texts));
    let mut tally = Tally::new(Guess::new(&formats, either_mark));
    tally.add_all(cells.cells(), &formats);
    let reading = Reading::new(tally.guess, None, &formats);
    let Converted { column, misfits } = reading.convert(cells.cells(), &formats).unwrap();
    assert_eq!(misfits, [0; 0], "{texts:?}");
    let value = |row| format::scalar(&Scalar::new(Value::at(&column, row), reading.data_type.clone()));
    format!("{}: {}", types::name(&reading.data_type), (0..texts.len()).map(value).collect::<Vec<_>>().join("|"))
}

#[test]
fn a_column_takes_the_narrowest_type_that_changes_no_value() {
    for (texts, expected) in [
        ("1|-2| 3 ||NA|N/A|#N/A|NULL|\\N", "BIGINT: 1|-2|3|NULL|NULL|NULL|NULL|NULL|NULL"),
        ("US|NA|", "VARCHAR: US|NA|NULL"),
        ("1|2.25|1e3|nan|-inf", "DOUBLE: 1.0|2.25|1000.0|nan|-inf"),
        ("12|007", "VARCHAR: 12|007"),
        ("12|+4412", "VARCHAR: 12|+4412"),
        ("+3|-2", "BIGINT: 3|-2"),
        ("+3|+0.5|+inf", "DOUBLE: 3.0|0.5|inf"),
        ("+4412345678|-1", "VARCHAR: +4412345678|-1"),
        ("12|0E8", "VARCHAR: 12|0E8"),
        ("1.5|1e999", "VARCHAR: 1.5|1e999"),
        ("-9223372036854775808|9223372036854775807", "BIGINT: -9223372036854775808|9223372036854775807"),
        ("1|9223372036854775808", "DECIMAL(38,0): 1|9223372036854775808"),
        ("0.25|9007199254740993", "DECIMAL(38,2): 0.25|9007199254740993.00"),
        ("1e3|9007199254740993", "VARCHAR: 1e3|9007199254740993"),
        ("TRUE|false|NA", "BOOLEAN: true|false|NULL"),
        ("T|F", "VARCHAR: T|F"),
        ("2024-02-29|2024/3/1|5 Mar 2024|March 6, 2024", "DATE: 2024-02-29|2024-03-01|2024-03-05|2024-03-06"),
        ("2023-02-29", "VARCHAR: 2023-02-29"),
        ("01/02/2024|03/04/2024", "VARCHAR: 01/02/2024|03/04/2024"),
        ("01/02/2024|13/04/2024", "DATE: 2024-02-01|2024-04-13"),
        ("1/2/2024 1:05 PM|4/13/2024", "TIMESTAMP: 2024-01-02 13:05:00|2024-04-13 00:00:00"),
        ("2024-01-01T01:00:00+02:00", "TIMESTAMP WITH TIME ZONE: 2023-12-31 23:00:00+00"),
        ("2024-01-01 00:00:00.123456789", "TIMESTAMP_NS: 2024-01-01 00:00:00.123456789"),
        ("08:30|23:59:59.5", "TIME: 08:30:00|23:59:59.5"),
    ] {
        assert_eq!(read(&texts.split('|').collect::<Vec<_>>(), false), expected);
    }
    assert_eq!(read(&["1,5", "-2"], true), "DOUBLE: 1.5|-2.0");
    assert_eq!(read(&["1.234", "12"], true), "VARCHAR: 1.234|12");
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn quick_numbers_agree_with_the_standard_library(
        texts in prop::collection::vec("-?[0-9]{0,20}|-?[0-9]{0,8}[.:/é][0-9]{0,9}", 1..4),
    ) {
        let owned = OwnedCells::new(&texts);
        let parse = |head| [number::integer(head), number::double(head, b'.'), number::decimal(head, b'.', 4, 10_000)];
        for (text, parsed) in texts.iter().zip(owned.cells().map_heads(parse)) {
            let [integer, double, decimal] = parsed.map(|bits| (bits != DECLINED).then_some(bits));
            let plain = text.parse::<i64>().ok().filter(|number| number.to_string() == *text || text == "-0");
            prop_assert_eq!(integer.map(|bits| bits as i64), plain.filter(|_| text.len() <= 16));
            prop_assert_eq!(long_integer(text.as_bytes()), plain.filter(|it| it.unsigned_abs() >= 10_000_000 && *it > i64::MIN));
            prop_assert!(double.is_none() || double == text.parse().map(f64::to_bits).ok());
            let exact = Numeral::scan(text.as_bytes(), b'.').and_then(|numeral| numeral.scaled(4));
            prop_assert!(decimal.is_none() || decimal.map(|bits| i128::from(bits as i64)) == exact);
        }
    }

    #[test]
    fn views_hold_their_cells(texts in prop::collection::vec("[aé]{0,8}|[a-z]{0,40}", 0..12), stride in 1..4usize) {
        let owned = OwnedCells::new(&texts);
        let column = Cells { stride, rows: texts.len().div_ceil(stride), ..owned.cells() }.texts(None).unwrap();
        prop_assert!(column.to_data().validate_full().is_ok());
        prop_assert!(column.as_string_view().iter().flatten().eq(texts.iter().step_by(stride)));
    }

    #[test]
    fn a_late_value_that_fits_is_read_as_an_early_one_would_be(
        texts in prop::collection::vec("[-+]?[0-9]{1,2}|[1-9][0-9]{15,19}|[0-9][.,][0-9]{1,3}|[0-9][eE][0-9]|[01][13]/[01][13]/2024( 10:00)?|2024-01-01( 10:00Z?)?|true|NA", 2..4),
        either_mark: bool,
    ) {
        let (formats, (last, earlier)) = (Formats::new(&Spelling::default()).unwrap(), texts.split_last().unwrap());
        let mut tally = Tally::new(Guess::new(&formats, either_mark));
        tally.add_all(OwnedCells::new(earlier).cells(), &formats);
        let reading = Reading::new(tally.guess, None, &formats);
        let late = reading.convert(OwnedCells::new([last]).cells(), &formats).unwrap();
        let all = read(&texts.iter().map(String::as_str).collect::<Vec<_>>(), either_mark);
        if late.misfits.is_empty() && late.column.as_string_view_opt().is_none() {
            let (name, value) = (types::name(&reading.data_type), Value::at(&late.column, 0));
            let value = format::scalar(&Scalar::new(value, reading.data_type));
            prop_assert!(all.starts_with(&format!("{name}:")) && all.ends_with(&format!("|{value}")), "{all} {value}");
        }
    }
}
