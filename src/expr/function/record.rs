//! Functions of structs and maps.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use super::builtin::{BindByName, Builtin, Call, function, integer, null};
use super::session::is_special;
use crate::data::types::{fields, item_type, position_of};
use crate::data::{Value, types};
use crate::error::{Error, Result};
use crate::expr::args::{Args, ListEnds};
use crate::expr::coerce::{common_type, compare};
use crate::expr::gather::{broadcast, take};
use crate::expr::lambda;
use crate::expr::order::comparator;
use crate::expr::tree::{Comparison, Expr};

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("row(values... ANY) -> STRUCT")
        .about("A struct with no names. `{'a': x}` and `struct_pack(a := x)` give it names.", "row(1, 'a')", "(1, a)")
        .binds(|call| struct_pack(call.args.into_iter().map(|value| (String::new(), value)).collect()))
        .sees_nulls().runs(|args| {
            let columns = args.columns.iter().map(|column| broadcast(column, args.rows)).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(fields(args.to), columns, None, args.rows)?))
        }),
    function("struct_pack(fields... ANY) -> STRUCT").about("A struct of fields, given as `name := value`.", "struct_pack(a := 1)", "{'a': 1}").binds(is_special),
    function("struct_extract(struct ANY, field VARCHAR|BIGINT) -> ANY").aliases(&["struct_extract_at"])
        .about("`struct.field`, by name or by position.", "struct_extract({'a': 1, 'b': 2}, 'b')", "2")
        .binds(bind_field).runs(|args| {
            let (whole, key) = (args.columns[0].as_struct(), Value::at(&args.columns[1], 0));
            let field = whole.column(field_position(whole.fields(), &key).unwrap_or(0));
            match whole.nulls() {
                Some(nulls) => Ok(arrow::compute::nullif(field, &(!nulls.inner()).into())?),
                None => Ok(field.clone()),
            }
        }),
    function("struct_concat(struct STRUCT, others... STRUCT) -> STRUCT").aliases(&["struct_insert"])
        .about("The fields of all. `struct_insert` takes new ones as `name := value`.", "struct_insert({'a': 1}, b := 2)", "{'a': 1, 'b': 2}")
        .binds(|call| struct_pack(call.args.iter().map(|whole| members(whole, call.call)).collect::<Result<Vec<_>>>()?.concat())),
    function("struct_update(struct STRUCT, fields STRUCT) -> STRUCT")
        .about("Sets fields, given as `name := value`.", "struct_update({'a': 1, 'b': 2}, a := 3)", "{'a': 3, 'b': 2}")
        .binds(|call| {
            let mut all = members(&call.args[0], call.call)?;
            for (name, value) in members(&call.args[1], call.call)? {
                match all.iter().position(|known| known.0.eq_ignore_ascii_case(&name)) {
                    Some(at) => all[at].1 = value,
                    None => all.push((name, value)),
                }
            }
            struct_pack(all)
        }),
    function("struct_keys(struct STRUCT) -> VARCHAR[]").about("The names of the fields.", "struct_keys({'a': 1})", "[a]")
        .runs(|args| {
            let names = Value::Nested(fields(args.data_type(0)).iter().map(|field| Value::Text(field.name().clone())).collect());
            args.values_of(args.to, &mut |_| Ok(names.clone()))
        }),
    function("struct_values(struct STRUCT) -> STRUCT").about("The fields without their names.", "struct_values({'a': 1, 'b': 'x'})", "(1, x)")
        .binds(|Call { mut args, call, .. }| {
            let values = members(&args[0], call)?.into_iter().map(|(_, value)| value).collect();
            call("constant_or_null", vec![call("row", values)?, args.remove(0)])
        }),
    function("struct_position(struct STRUCT, value ANY) -> INTEGER").aliases(&["struct_indexof"])
        .about("Which field is the first with this value, or NULL.", "struct_position((4, 5), 5)", "2")
        .binds(|Call { args, call, data_type, .. }| {
            let mut branches = vec![(Expr::IsNull(args[0].clone().into()), null(data_type.clone()))];
            for (at, (_, field)) in (1..).zip(members(&args[0], call)?) {
                // A field of another kind cannot hold the value.
                if common_type(&field.data_type(), &args[1].data_type()).is_some() {
                    branches.push((compare(Comparison::NotDistinct, field, args[1].clone())?, Expr::literal(Value::Integer(at), data_type.clone())));
                }
            }
            Ok(Expr::Case { branches, otherwise: null(data_type).into() })
        }),
    function("struct_contains(struct STRUCT, value ANY) -> BOOLEAN").aliases(&["struct_has"])
        .about("Whether a field has this value.", "struct_contains((4, 5), 6)", "false")
        .binds(|Call { mut args, call, .. }| {
            args.insert(0, Expr::Not(Expr::IsNull(call("struct_position", args.clone())?.into()).into()));
            call("constant_or_null", args)
        }),
    function("map(keys? LIST, values? LIST) -> MAP")
        .about("A map from two lists of one length. Keys are distinct and not NULL.", "map(['a', 'b'], [1, 2])", "{a=1, b=2}")
        .binds(|mut bound| {
            while bound.args.len() < 2 {
                bound.args.push((bound.call)("list_value", Vec::new())?);
            }
            let [key, value] = [0, 1].map(|at| item_type(&bound.type_of(at)));
            bound.returns(types::map(key, value))
        })
        .tries(map),
    function("map_from_entries(entries LIST) -> MAP")
        .about("A map from structs of a key and a value.", "map_from_entries([('a', 1)])", "{a=1}")
        .binds(|bound| {
            let call = bound.call;
            let field = |at, mut parameters: Vec<Expr>| call("struct_extract", vec![parameters.remove(0), integer(at)]);
            let side = |at| lambda::bind("list_transform", bound.args.clone(), 0, &mut |parameters| field(at, parameters), call);
            match item_type(&bound.type_of(0)) {
                entry if entry.is_null() || fields(&entry).len() == 2 => call("map", vec![side(1)?, side(2)?]),
                _ => Err(bound.mismatch()),
            }
        }),
    function("map_concat(map MAP, others... MAP) -> map")
        .about("The entries of all. A later value replaces an earlier one.", "map_concat(MAP {'a': 1}, MAP {'a': 2, 'b': 3})", "{a=2, b=3}")
        .binds(super::list::bind_alike).sees_nulls().runs(concat_maps),
    function("map_keys(map MAP) -> LIST").about("The keys.", "map_keys(map(['a'], [1]))", "[a]")
        .binds(|call| bind_side(call, 0)).runs(|args| as_lists(args, MapArray::keys)),
    function("map_values(map MAP) -> LIST").about("The values.", "map_values(map(['a'], [1]))", "[1]")
        .binds(|call| bind_side(call, 1)).runs(|args| as_lists(args, MapArray::values)),
    function("map_entries(map MAP) -> LIST")
        .about("The entries, as structs.", "map_entries(map(['a'], [1]))", "[{'key': a, 'value': 1}]")
        .binds(|call| {
            let sides = ["key", "value"].into_iter().zip(&sides(&call.type_of(0))).map(|(name, side)| Field::new(name, side.data_type().clone(), true)).collect();
            call.returns(types::list(DataType::Struct(sides)))
        })
        .runs(|args| {
            let maps = args.columns[0].as_map();
            let entries = StructArray::try_new(fields(&item_type(args.to)), maps.entries().columns().to_vec(), None)?;
            ends(maps).of(Arc::new(entries))
        }),
    function("cardinality(map MAP) -> UBIGINT").about("The number of entries.", "cardinality(map(['a'], [1]))", "1")
        .runs(|args| args.map(|row| args.columns[0].as_map().value_length(row) as u64)),
    function("map_contains(map MAP, key ANY) -> BOOLEAN")
        .about("Whether the map has the key.", "map_contains(map(['a'], [1]), 'b')", "false")
        .binds(|Call { mut args, call, .. }| call("list_contains", vec![call("map_keys", vec![args.remove(0)])?, args.remove(0)])),
    function("map_contains_value(map MAP, value ANY) -> BOOLEAN")
        .about("Whether the map has the value.", "map_contains_value(map(['a'], [1]), 1)", "true")
        .binds(|Call { mut args, call, .. }| call("list_contains", vec![call("map_values", vec![args.remove(0)])?, args.remove(0)])),
    function("map_contains_entry(map MAP, key ANY, value ANY) -> BOOLEAN")
        .about("Whether the map has this value for this key.", "map_contains_entry(map(['a'], [1]), 'a', 2)", "false")
        .binds(|Call { mut args, call, .. }| {
            let entries = call("map_entries", vec![args.remove(0)])?;
            call("list_contains", vec![entries, struct_pack(["key", "value"].map(String::from).into_iter().zip(args).collect())?])
        }),
    function("map_extract_value(map MAP, key ANY) -> ANY")
        .about("`map[key]`: the key's value, or NULL.", "map(['a'], [1])['a']", "1")
        .binds(|Call { args, call, .. }| call("list_extract", values_and_position(args, call)?.into())),
    function("map_extract(map MAP, key ANY) -> LIST").aliases(&["element_at"])
        .about("A list of the key's value, which is empty if it has none.", "map_extract(map(['a'], [1]), 'a')", "[1]")
        .binds(|Call { args, call, .. }| {
            let [values, position] = values_and_position(args, call)?;
            let position = call("coalesce", vec![position, integer(0)])?;
            call("list_slice", vec![values, position.clone(), position])
        }),
];

/// A struct's fields, with their names.
fn members(whole: &Expr, call: BindByName) -> Result<Vec<(String, Expr)>> {
    let member = |(number, field): (i64, &Arc<Field>)| {
        Ok((field.name().clone(), call("struct_extract", vec![whole.clone(), integer(number)])?))
    };
    (1..).zip(&fields(&whole.data_type())).map(member).collect()
}

fn concat_maps(args: &Args) -> Result<ArrayRef> {
    args.only(0..0).values_of(args.to, &mut |row| {
        let maps: Vec<_> = (0..args.count()).map(|at| Value::at(&args.columns[at], args.any(at).index(row))).collect();
        let (mut entries, mut places) = (Vec::new(), std::collections::HashMap::new());
        for entry in maps.iter().flat_map(Value::items) {
            match *places.entry(entry.items().first()).or_insert(entries.len()) {
                at if at < entries.len() => entries[at] = entry.clone(),
                _ => entries.push(entry.clone()),
            }
        }
        Ok(if maps.iter().all(|map| *map == Value::Null) { Value::Null } else { Value::Nested(entries) })
    })
}

/// A map's key and value.
fn sides(map: &DataType) -> Fields {
    if let DataType::Map(entry, _) = map { fields(entry.data_type()) } else { Fields::empty() }
}

fn field_position(fields: &Fields, key: &Value) -> Option<usize> {
    match key {
        Value::Text(name) => position_of(fields, name),
        Value::Integer(number) => usize::try_from(number - 1).ok().filter(|&at| at < fields.len()),
        _ => None,
    }
}

fn bind_field(mut bound: Call) -> Result<Expr> {
    let fields = match bound.type_of(0) {
        json if types::is_json(&json) => return bound.delegate("list_extract"),
        DataType::Struct(fields) => fields,
        DataType::Map(..) | DataType::Null | types::TEXT => return bound.delegate("list_extract"),
        _ => return Err(bound.mismatch()),
    };
    let Some(at) = field_position(&fields, &bound.constant(1)?) else {
        let names: Vec<_> = fields.iter().map(|field| format!("{:?}", field.name())).collect();
        let message = format!("the struct has no field {}", bound.args[1].to_sql(&|_| String::new()));
        return Err(Error::invalid(message).with_hint(format!("its fields are {}", names.join(", "))));
    };
    bound.returns(fields[at].data_type().clone())
}

fn bind_side(call: Call, side: usize) -> Result<Expr> {
    let item = sides(&call.type_of(0))[side].data_type().clone();
    call.returns(types::list(item))
}

fn values_and_position(mut args: Vec<Expr>, call: BindByName) -> Result<[Expr; 2]> {
    let map = vec![args.remove(0)];
    args.insert(0, call("map_keys", map.clone())?);
    Ok([call("map_values", map)?, call("list_position", args)?])
}

fn ends(maps: &MapArray) -> ListEnds {
    ListEnds { offsets: maps.offsets().clone(), nulls: maps.nulls().cloned() }
}

fn as_lists(args: &Args, side: fn(&MapArray) -> &ArrayRef) -> Result<ArrayRef> {
    let maps = args.columns[0].as_map();
    ends(maps).of(side(maps).clone())
}

fn map(args: &Args) -> Result<ArrayRef> {
    let (keys, values) = (args.lists(0), args.lists(1));
    let (order, nulls) = (comparator(keys.items(), keys.items())?, keys.items().logical_nulls());
    let (mut key_rows, mut value_rows) = (Vec::new(), Vec::new());
    let ends = args.list_ends(&mut |row| {
        let mut sorted: Vec<_> = keys.at(row).collect();
        sorted.sort_by(|&a, &b| order(a, b));
        let has_null = |nulls: &NullBuffer| sorted.iter().any(|&at| nulls.is_null(at));
        let fault = match () {
            () if sorted.len() != values.at(row).len() => "differ in number from its values",
            () if nulls.as_ref().is_some_and(has_null) => "include NULL",
            () if sorted.windows(2).any(|pair| order(pair[0], pair[1]).is_eq()) => "are not distinct",
            () => "",
        };
        if !fault.is_empty() {
            return Err(Error::data(format!("the keys of a map {fault}: {}", args.show(0, row))));
        }
        key_rows.extend(keys.at(row).map(|at| at as u32));
        value_rows.extend(values.at(row).map(|at| at as u32));
        Ok(key_rows.len())
    })?;
    let DataType::Map(entry, _) = args.to else { return Err(Error::internal("a map has another type")) };
    let columns = vec![take(keys.items(), &key_rows.into())?, take(values.items(), &value_rows.into())?];
    let entries = StructArray::try_new(sides(args.to), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), ends.offsets, entries, ends.nulls, false)?))
}

/// `{'a': x}` and `struct_pack(a := x)`. With empty names it is the row `(x, y)`.
pub fn struct_pack(fields: Vec<(String, Expr)>) -> Result<Expr> {
    for (at, (name, _)) in fields.iter().enumerate() {
        if !name.is_empty() && fields[..at].iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("the struct has two fields named {name:?}")));
        }
    }
    let data_type =
        DataType::Struct(fields.iter().map(|(name, value)| Field::new(name, value.data_type(), true)).collect());
    Ok(Expr::Call { name: "row".into(), args: fields.into_iter().map(|(_, value)| value).collect(), data_type })
}
