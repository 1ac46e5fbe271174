//! The name of a result's column that has no alias: its expression, as DuckDB prints the common forms.

use sqlparser::ast::{
    self, BinaryOperator, CastKind, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    InTarget, UnaryOperator,
};

use super::identifier::quoted;
use super::syntax::chain;

/// Functions whose names are keywords to DuckDB, which therefore quotes them.
const KEYWORDS: &str = "day first hour if last left minute month position quarter repeat replace right row second substring trim week year";

fn joined<'a>(items: impl IntoIterator<Item = &'a Expr>, separator: &str) -> String {
    items.into_iter().map(of).collect::<Vec<_>>().join(separator)
}

fn negated_if(negated: bool, title: String) -> String {
    if negated { format!("(NOT {title})") } else { title }
}

pub fn of(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => quoted(&name.value),
        Expr::CompoundIdentifier(path) => path.iter().map(|name| quoted(&name.value)).collect::<Vec<_>>().join("."),
        Expr::Nested(inner) => of(inner),
        Expr::Function(call) => of_call(call),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => negated_if(true, of(expr)),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => format!("-{expr}"),
        Expr::UnaryOp { op, expr } => format!("({op}({}))", of(expr)),
        Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            format!("({})", joined(chain(expr, op), &format!(" {op} ")))
        }
        Expr::BinaryOp { left, op: BinaryOperator::NotEq, right } => format!("({} != {})", of(left), of(right)),
        Expr::BinaryOp { left, op, right } => format!("({} {op} {})", of(left), of(right)),
        Expr::IsNull(value) => format!("({} IS NULL)", of(value)),
        Expr::IsNotNull(value) => format!("({} IS NOT NULL)", of(value)),
        Expr::IsDistinctFrom(left, right) => format!("({} IS DISTINCT FROM {})", of(left), of(right)),
        Expr::IsNotDistinctFrom(left, right) => format!("({} IS NOT DISTINCT FROM {})", of(left), of(right)),
        Expr::In { expr, target: InTarget::List(items), negated, .. } => {
            negated_if(*negated, format!("({} IN ({}))", of(expr), joined(items, ", ")))
        }
        Expr::Between { expr, negated, low, high } => {
            negated_if(*negated, format!("({} BETWEEN {} AND {})", of(expr), of(low), of(high)))
        }
        Expr::Like { negated, expr: text, pattern, escape_char: None, .. }
        | Expr::ILike { negated, expr: text, pattern, escape_char: None, .. } => {
            let (not, blind) =
                (if *negated { "!" } else { "" }, if matches!(expr, Expr::ILike { .. }) { "*" } else { "" });
            format!("({} {not}~~{blind} {})", of(text), of(pattern))
        }
        Expr::Cast { kind, expr, data_type, .. } => {
            format!(
                "{}CAST({} AS {})",
                if *kind == CastKind::TryCast { "TRY_" } else { "" },
                of(expr),
                of_type(data_type)
            )
        }
        Expr::TypedString(typed) => format!("CAST({} AS {})", typed.value, of_type(&typed.data_type)),
        Expr::Case { operand, conditions, else_result, .. } => {
            let branch = |branch: &ast::CaseWhen| {
                let test = operand.as_ref().map_or_else(
                    || of(&branch.condition),
                    |value| format!("({} = {})", of(value), of(&branch.condition)),
                );
                format!(" WHEN ({test}) THEN ({})", of(&branch.result))
            };
            let branches: String = conditions.iter().map(branch).collect();
            format!("CASE {branches} ELSE {} END", else_result.as_deref().map_or("NULL".into(), of))
        }
        Expr::Array(array) => format!("list_value({})", joined(&array.elem, ", ")),
        Expr::Tuple(items) => format!("\"row\"({})", joined(items, ", ")),
        Expr::Dictionary(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|field| format!("{} := {}", quoted(&field.key.value), of(&field.value))).collect();
            format!("struct_pack({})", fields.join(", "))
        }
        Expr::Extract { field, expr, .. } => {
            format!("date_part('{}', {})", field.to_string().trim_matches('\''), of(expr))
        }
        Expr::Ceil { expr, .. } => format!("ceil({})", of(expr)),
        Expr::Floor { expr, .. } => format!("floor({})", of(expr)),
        Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
            let args = [expr].into_iter().chain(substring_from).chain(substring_for).map(|arg| &**arg);
            format!("{}({})", if *shorthand { "substr" } else { "\"substring\"" }, joined(args, ", "))
        }
        Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
            format!("\"trim\"({})", of(expr))
        }
        Expr::Exists { subquery, negated } => negated_if(*negated, format!("EXISTS({subquery})")),
        _ => expr.to_string(),
    }
}

fn of_type(data_type: &ast::DataType) -> String {
    crate::data::type_names::bind(data_type)
        .map_or_else(|_| data_type.to_string(), |bound| crate::data::types::name(&bound))
}

pub fn of_call(call: &ast::Function) -> String {
    let mut name = call.name.to_string().to_lowercase();
    let FunctionArguments::List(list) = &call.args else { return format!("{name}{}", call.args) };
    let argument = |arg: &FunctionArg| {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) = arg { of(arg) } else { arg.to_string() }
    };
    let mut args = list.args.iter().map(argument).collect::<Vec<_>>().join(", ");
    if name == "count" && matches!(args.as_str(), "*" | "") {
        (name, args) = (if call.over.is_some() { "count" } else { "count_star" }.into(), String::new());
    } else if name == "coalesce" || name == "ifnull" {
        name = "COALESCE".into();
    } else if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        name = format!("\"{name}\"");
    }
    if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
        args.insert_str(0, "DISTINCT ");
    }
    let clauses: String = list.clauses.iter().map(|clause: &FunctionArgumentClause| format!(" {clause}")).collect();
    let clauses = call.null_treatment.map_or(clauses.clone(), |treatment| format!("{clauses} {treatment}"));
    let within: String = call.within_group.iter().map(|key| format!(" ORDER BY {key}")).collect();
    let filter = call.filter.as_ref().map_or(String::new(), |filter| format!(" FILTER (WHERE {})", of(filter)));
    let over = call.over.as_ref().map_or(String::new(), |over| format!(" OVER {over}"));
    format!("{name}({args}{clauses}{within}){filter}{over}")
}
