//! Functions that go by their arguments' types, which macros need.

use arrow::datatypes::{DataType, Field};

use super::builtin::{BindByName, Builtin, Call, function, null};
use super::record::struct_pack;
use crate::data::Value;
use crate::data::types::{self, TEXT, fields, position_of};
use crate::error::{Error, Result};
use crate::expr::coerce::{cast, common_type};
use crate::expr::tree::Expr;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("typeof(value ANY) -> VARCHAR").aliases(&["get_type"]).about("The name of the value's type.", "typeof(1.5)", "DECIMAL(2,1)")
        .binds(|call| cast(Expr::text(&types::name(&call.type_of(0))), &TEXT, false)),
    function("cast_to_type(value ANY, model ANY) -> model").about("The value, cast to the type of `model`.", "cast_to_type('42', NULL::DOUBLE)", "42.0")
        .binds(|mut call| if call.data_type.is_null() { Err(call.mismatch()) } else { cast(call.args.remove(0), &call.data_type, false) }),
    function("replace_type(value ANY, old ANY, new ANY) -> ANY")
        .about("Casts each part that has the type of `old` to that of `new`.", "replace_type({'a': 1, 'b': 'x'}, NULL::INTEGER, NULL::DOUBLE)", "{'a': 1.0, 'b': x}")
        .binds(|mut call| {
            let to = replaced(&call.type_of(0), &call.type_of(1), &call.type_of(2));
            cast(call.args.remove(0), &to, false)
        }),
    function("can_cast_implicitly(value ANY, model ANY) -> BOOLEAN")
        .about("Whether the value takes the type of `model` where the two meet.", "can_cast_implicitly(NULL::BIGINT, NULL::INTEGER)", "false")
        .binds(|call| {
            let (from, to) = (call.type_of(0), call.type_of(1));
            let is_boolean_as_number = from == DataType::Boolean && to.is_numeric();
            let widens = common_type(&from, &to).is_some_and(|common| common == to || common.is_decimal() && to.is_decimal());
            Ok(Expr::literal(Value::Boolean(widens && !is_boolean_as_number), call.data_type))
        }),
    function("remap_struct(struct STRUCT, model STRUCT, sources ANY, defaults ANY) -> model")
        .about("A struct of the type of `model`. Each field is the one that the constant `sources` names for it, or else is from `defaults`. \
                An inner struct's source is `(name, sources)`.",
            "remap_struct({'i': 1}, NULL::STRUCT(a DOUBLE, b INTEGER), {'a': 'i'}, {'b': 2})", "{'a': 1.0, 'b': 2}")
        .binds(|call| remap(&call.args[0], &call.data_type, &call.args[2], &call.args[3], call.call)),
    function("json_copy_strftime_if_date(x ANY, format VARCHAR) -> ANY")
        .about("`strftime(x, format)` for a DATE, and any other value as it is.", "json_copy_strftime_if_date(DATE '2024-03-09', '%d')", "09")
        .binds(|call| format_if(call, |data_type| *data_type == DataType::Date32)),
    function("json_copy_strftime_if_timestamp(x ANY, format VARCHAR) -> ANY")
        .about("The same for a timestamp.", "json_copy_strftime_if_timestamp(DATE '2024-03-09', '%d')", "2024-03-09")
        .binds(|call| format_if(call, |data_type| matches!(data_type, DataType::Timestamp(..)))),
];

fn format_if(mut call: Call, is_formatted: fn(&DataType) -> bool) -> Result<Expr> {
    if is_formatted(&call.type_of(0)) { call.delegate("strftime") } else { Ok(call.args.remove(0)) }
}

fn replaced(data_type: &DataType, old: &DataType, new: &DataType) -> DataType {
    let inner = |field: &Field| field.clone().with_data_type(replaced(field.data_type(), old, new));
    match data_type {
        _ if data_type == old => new.clone(),
        DataType::List(item) => DataType::List(inner(item).into()),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries).into(), *sorted),
        DataType::Struct(fields) if !types::is_json(data_type) => {
            DataType::Struct(fields.iter().map(|field| inner(field)).collect())
        }
        _ => data_type.clone(),
    }
}

fn remap(whole: &Expr, to: &DataType, sources: &Expr, defaults: &Expr, call: BindByName) -> Result<Expr> {
    let part = |of: &Expr, key: Expr| call("struct_extract", vec![of.clone(), key]);
    let named = |of: &Expr, name: &str| {
        position_of(&fields(&of.data_type()), name).map(|_| part(of, Expr::text(name))).transpose()
    };
    let member = |field: &Field| match (named(sources, field.name())?, named(defaults, field.name())?) {
        (Some(source), default) if types::is_struct(&source.data_type()) && types::is_struct(field.data_type()) => {
            let [name, sources] = [1, 2].map(|at| part(&source, super::builtin::integer(at)));
            remap(&part(whole, name?)?, field.data_type(), &sources?, &default.unwrap_or(null(DataType::Null)), call)
        }
        (Some(source), _) => cast(part(whole, source)?, field.data_type(), false),
        (None, Some(default)) => cast(default, field.data_type(), false),
        (None, None) => {
            Err(Error::invalid(format!("remap_struct has no source or default for the field {:?}", field.name())))
        }
    };
    let members = fields(to).iter().map(|field| Ok((field.name().clone(), member(field)?))).collect::<Result<_>>()?;
    call("constant_or_null", vec![struct_pack(members)?, whole.clone()])
}
