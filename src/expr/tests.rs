//! What is formatted parses back, and no text makes a parser or a function panic.

use arrow::datatypes::{DataType, Field, TimeUnit};
use proptest::prelude::*;

use super::calendar::{INFINITE_DAYS, MICROS_PER_DAY};
use super::{Expr, TimeFormat, call, cast};
use crate::data::Value;
use crate::data::types::{self, BLOB, INTERVAL, TEXT, TIME, TIMESTAMP};

fn text(text: &str) -> Expr {
    Expr::literal(Value::Text(text.into()), TEXT)
}

fn record() -> DataType {
    DataType::Struct(vec![Field::new("a", TEXT, true), Field::new("b", types::list(TEXT), true)].into())
}

fn typed_value() -> impl Strategy<Value = (Value, DataType)> {
    let ticks = |range: std::ops::RangeInclusive<i64>, to: DataType| {
        range.prop_map(move |ticks| (Value::Integer(ticks.into()), to.clone()))
    };
    let item = || prop_oneof!["( |a|,|'|\"|\\\\|\\[|\\}|:|=|null|é){0,4}".prop_map(Value::Text), Just(Value::Null)];
    let items = || prop::collection::vec(item(), 0..4).prop_map(Value::Nested);
    prop_oneof![
        ticks((-INFINITE_DAYS).into()..=INFINITE_DAYS.into(), DataType::Date32),
        ticks(-800_000..=30_000, DataType::Date32),
        ticks(0..=MICROS_PER_DAY, TIME),
        ticks(-i64::MAX / 2..=i64::MAX, TIMESTAMP),
        ticks(-(1 << 56)..=1 << 56, types::timestamp_tz()),
        ticks(-i64::MAX / 2..=i64::MAX, DataType::Timestamp(TimeUnit::Nanosecond, None)),
        (-999..999, -999..999, -(1i64 << 50)..1 << 50)
            .prop_map(|(months, days, micros)| (Value::Interval(months, days, 1000 * micros), INTERVAL)),
        any::<Vec<u8>>().prop_map(|bytes| (Value::Blob(bytes), BLOB)),
        items().prop_map(|list| (list, types::list(TEXT))),
        (item(), items()).prop_map(|(a, b)| (Value::Nested(vec![a, b]), record())),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_value_survives_a_cast_to_text_and_back((value, data_type) in typed_value()) {
        let formatted = cast(Expr::literal(value.clone(), data_type.clone()), &TEXT, false)?;
        prop_assert_eq!(cast(formatted, &data_type, false)?.constant()?.value, value);
    }

    #[test]
    fn a_formatted_moment_parses_back(days in -700_000..2_900_000, seconds in 0..86_400i64, at in 0..5usize) {
        let formats = ["%c", "%A %d %B %Y, %I:%M:%S %p", "%Y %j %X", "%G-W%V-%u %X", "%Y %U %w %X"];
        let (format, mut formatted) = (TimeFormat::new(formats[at])?, String::new());
        format.write(days, seconds * 1_000_000_000, ("", 0), &mut formatted);
        let micros = format.parse(formatted.as_bytes()).map(|moment| moment.micros);
        prop_assert_eq!(micros, Some(i64::from(days) * MICROS_PER_DAY + seconds * 1_000_000), "{}", formatted);
    }

    #[test]
    fn any_text_converts_or_is_null(
        input in r#"([-+:. ,_eT/'"\\\[\]{}()=é]|[0-9]{1,20}|2024-01-31|23:59|inf|0x|days|years|ago| \(BC\)){0,8}"#,
    ) {
        let nanos = DataType::Timestamp(TimeUnit::Nanosecond, None);
        let numbers = [DataType::Int8, DataType::UInt64, DataType::Float32, types::decimal(38, 20)];
        for to in numbers.into_iter().chain([DataType::Date32, TIME, TIMESTAMP, nanos, INTERVAL, BLOB, record()]) {
            cast(text(&input), &to, true)?.constant()?;
        }
    }

    #[test]
    fn any_pattern_path_or_format_works_or_is_refused(pattern in r#"([-%{}\[\]\\$.*#^:<,"/éQEpdsfY]|[0-9]{1,5}){0,7}"#) {
        let subject = r#"{"é": [1, {"d": 2}]}"#;
        let calls = [
            ("regexp_replace", vec![subject, &pattern, &pattern, "g"]),
            ("regexp_split_to_array", vec![subject, &pattern]),
            ("json_extract", vec![subject, &pattern]),
            ("try_strptime", vec![&pattern, &pattern]),
            ("printf", vec![&pattern, subject]),
            ("format", vec![&pattern, subject]),
        ];
        for (name, args) in calls {
            let outcome = call(name, args.into_iter().map(text).collect()).and_then(|call| call.constant());
            prop_assert!(outcome.err().is_none_or(|error| error.kind() != crate::ErrorKind::Internal));
        }
    }
}
