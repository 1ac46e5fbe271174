//! Matching arguments to a signature such as `lpad(text VARCHAR, width BIGINT, fill? VARCHAR) -> VARCHAR`.
//!
//! `;` separates overloads and `|` a parameter's types. A parameter named `x?` may be left out, and
//! `x...` takes any number of arguments. `ANY`, `NUMBER`, `LIST`, `STRUCT` and `MAP` leave an argument's
//! type as it is. The result is a type, or the name of the parameter whose type it shares.
//! `JSON` takes text as a document, and converts any other value.

use arrow::datatypes::DataType;

use crate::data::types;
use crate::expr::coerce::is_implicit;
use crate::expr::tree::Expr;

/// The types of the parameters and of the result, in the overload that needs the least conversion.
pub fn resolve(signature: &str, args: &[Expr]) -> Option<(Vec<DataType>, DataType)> {
    let matches = signature.split("; ").filter_map(|overload| try_overload(overload, args));
    matches.min_by_key(|(cost, ..)| *cost).map(|(_, parameters, result)| (parameters, result))
}

fn try_overload(overload: &str, args: &[Expr]) -> Option<(usize, Vec<DataType>, DataType)> {
    let (parameters, result) = overload.split_once('(')?.1.split_once(") -> ")?;
    let parameters: Vec<_> = parameters.split(", ").filter_map(|parameter| parameter.split_once(' ')).collect();
    let repeated = parameters.last().filter(|(name, _)| name.ends_with("..."));
    if parameters.iter().skip(args.len()).any(|(name, _)| !name.ends_with(['?', '.'])) {
        return None;
    }
    let (mut total, mut types) = (0, Vec::new());
    for (at, arg) in args.iter().enumerate() {
        let choices = parameters.get(at).or(repeated)?.1.split('|');
        let (cost, to) = choices.filter_map(|choice| convert(arg, choice)).min_by_key(|(cost, _)| *cost)?;
        total += cost;
        types.push(to);
    }
    let shared = parameters.iter().position(|(name, _)| *name == result).map(|at| types[at].clone());
    Some((total, types, shared.or_else(|| named(result)).unwrap_or(DataType::Null)))
}

/// The cost of passing `arg` as a `wanted`, and the type that it then has.
fn convert(arg: &Expr, wanted: &str) -> Option<(usize, DataType)> {
    let own = arg.data_type();
    match (wanted, &own) {
        ("ANY", _) | ("LIST", DataType::List(_)) | ("MAP", DataType::Map(..)) | ("JSON", &types::TEXT) => {
            Some((0, own))
        }
        ("STRUCT", _) if types::is_struct(&own) => Some((0, own)),
        ("JSON", _) if types::is_json(&own) => Some((0, own)),
        ("JSON", _) => Some((4, types::json())),
        ("NUMBER", number) if number.is_numeric() => Some((0, own)),
        ("NUMBER", DataType::Null) => Some((1, DataType::Int64)),
        ("NUMBER", _) => arg.as_text().map(|_| (3, DataType::Float64)),
        ("LIST", DataType::Null) => Some((1, types::list(DataType::Null))),
        ("MAP", DataType::Null) => Some((1, types::map(DataType::Null, DataType::Null))),
        _ => match named(wanted)? {
            to if to == own => Some((0, to)),
            to if is_implicit(&own, &to) => Some((1 + usize::from(has_zone(&own) != has_zone(&to)), to)),
            to => arg.as_text().map(|_| (3, to)),
        },
    }
}

fn has_zone(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

fn named(name: &str) -> Option<DataType> {
    Some(match name {
        "BOOLEAN" => DataType::Boolean,
        "TINYINT" => DataType::Int8,
        "INTEGER" => DataType::Int32,
        "BIGINT" => DataType::Int64,
        "UINTEGER" => DataType::UInt32,
        "UBIGINT" => DataType::UInt64,
        "HUGEINT" => types::HUGEINT,
        "FLOAT" => DataType::Float32,
        "DOUBLE" => DataType::Float64,
        "VARCHAR" => types::TEXT,
        "JSON" => types::json(),
        "BLOB" => types::BLOB,
        "DATE" => DataType::Date32,
        "TIME" => types::TIME,
        "TIMESTAMP" => types::TIMESTAMP,
        "TIMESTAMP_NS" => DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, None),
        "TIMESTAMPTZ" => types::timestamp_tz(),
        "TIMESTAMPTZ_NS" => types::timestamp_tz_ns(),
        "INTERVAL" => types::INTERVAL,
        _ => types::list(named(name.strip_suffix("[]")?)?),
    })
}
