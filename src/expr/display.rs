//! Expressions as SQL text, for plans and messages.

use arrow::datatypes::DataType;

use super::format;
use super::format::call::{call, is_operator};
use super::lambda::{is_parameter, parameter_name, takes_lambda};
use super::tree::{Comparison, Expr};
use crate::data::{Scalar, Value, types};

/// A longer IN list is cut short.
const MAX_SHOWN_MEMBERS: usize = 10;

type Names<'a> = &'a dyn Fn(usize) -> String;

impl Expr {
    /// SQL for a reader, with each column called what `name` gives.
    pub fn to_sql(&self, name: &dyn Fn(usize) -> String) -> String {
        let operands = |parts: &[Expr]| parts.iter().map(|part| self.operand(part, name)).collect::<Vec<_>>();
        let list = |parts: &[Expr]| parts.iter().map(|part| part.to_sql(name)).collect::<Vec<_>>();
        match self {
            Self::Column(column, _) => name(*column),
            Self::Literal(scalar) => literal(scalar),
            Self::Cast { input, to, .. }
                if types::name(to) == types::name(&input.data_type()) && *to != input.data_type() =>
            {
                input.to_sql(name)
            }
            Self::Cast { input, to, or_null } => {
                format!("{}CAST({} AS {})", if *or_null { "TRY_" } else { "" }, input.to_sql(name), types::name(to))
            }
            Self::Compare { op, left, right } => {
                format!("{} {} {}", self.operand(left, name), symbol(*op), self.operand(right, name))
            }
            Self::And(parts) => operands(parts).join(" AND "),
            Self::Or(parts) => operands(parts).join(" OR "),
            Self::Not(input) => match &**input {
                Self::IsNull(tested) => format!("{} IS NOT NULL", input.operand(tested, name)),
                _ => format!("NOT {}", self.operand(input, name)),
            },
            Self::IsNull(input) => format!("{} IS NULL", self.operand(input, name)),
            Self::InList { input, values } => {
                let member = |value: &Value| literal(&Scalar::new(value.clone(), input.data_type()));
                let mut shown: Vec<_> = values.iter().take(MAX_SHOWN_MEMBERS).map(member).collect();
                if values.len() > shown.len() {
                    shown.push(format!("and {} more", values.len() - shown.len()));
                }
                format!("{} IN ({})", self.operand(input, name), shown.join(", "))
            }
            Self::Case { branches, otherwise } => {
                let branch =
                    |(when, then): &(Expr, Expr)| format!("WHEN {} THEN {}", when.to_sql(name), then.to_sql(name));
                let branches: Vec<_> = branches.iter().map(branch).collect();
                format!("CASE {} ELSE {} END", branches.join(" "), otherwise.to_sql(name))
            }
            Self::Call { name, args, .. } if is_parameter(name) => parameter_name(args),
            Self::Call { name, args, .. }
                if takes_lambda(name)
                    && let [items, body, depth] = &list(args)[..] =>
            {
                let state = if name == "list_reduce" { format!("s{depth}, ") } else { String::new() };
                format!("{name}({items}, lambda {state}x{depth}, i{depth}: {body})")
            }
            Self::Custom { function, args, .. } => call(&function.name, &list(args)),
            Self::Coalesce(args) => call("coalesce", &list(args)),
            Self::Call { name: function, args, .. } if is_operator(function, args.len()) => {
                call(function, &operands(args))
            }
            Self::Call { name: function, args, .. } => call(function, &list(args)),
        }
    }

    fn operand(&self, child: &Expr, name: Names) -> String {
        let sql = child.to_sql(name);
        if child.tightness() <= self.tightness() { format!("({sql})") } else { sql }
    }

    /// How tightly its operator binds.
    fn tightness(&self) -> u8 {
        match self {
            Self::Or(_) => 0,
            Self::And(_) => 1,
            Self::Not(_) => 2,
            Self::Compare { .. } | Self::IsNull(_) | Self::InList { .. } => 3,
            Self::Call { name, args, .. } if is_operator(name, args.len()) => match name.as_str() {
                "like" | "ilike" => 3,
                "+" | "-" => 5,
                "*" | "/" | "//" | "%" => 6,
                _ => 4,
            },
            _ => 7,
        }
    }
}

fn symbol(op: Comparison) -> &'static str {
    match op {
        Comparison::Equal => "=",
        Comparison::NotEqual => "<>",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
        Comparison::Distinct => "IS DISTINCT FROM",
        Comparison::NotDistinct => "IS NOT DISTINCT FROM",
    }
}

fn literal(scalar: &Scalar) -> String {
    let text = format::scalar(scalar);
    match &scalar.data_type {
        _ if scalar.value == Value::Null => text,
        DataType::Utf8View => format!("'{}'", text.replace('\'', "''")),
        tagged if tagged.is_temporal() || *tagged == types::BLOB || types::is_json(tagged) => {
            format!("{} '{text}'", types::name(tagged))
        }
        _ => text,
    }
}
