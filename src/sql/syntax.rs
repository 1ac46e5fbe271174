//! Reads the parts of the parser's tree that many clauses share: names, calls and their arguments.

use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArgumentClause as Modifier, FunctionArguments, Ident,
    ObjectName, ObjectNamePart, SetExpr,
};

use super::location::{Locate, refuse};
use super::token_tree::INTERNAL;
use crate::error::{Error, Result};

pub type Arguments<'a> = (Vec<&'a ast::Expr>, Vec<(&'a Ident, &'a ast::Expr)>);

/// What may stand in and after the parentheses of an aggregate or a window function.
#[derive(Default)]
pub struct Parts<'a> {
    pub args: Vec<&'a ast::Expr>,
    pub is_distinct: bool,
    pub order_by: &'a [ast::OrderByExpr],
    pub ignores_nulls: bool,
}

/// In lower case. In `x.upper()` it is the last part.
pub fn name_of(call: &ast::Function) -> Result<String> {
    let last = call.name.0.last().and_then(ast::ObjectNamePart::as_ident);
    last.map(|name| name.value.to_ascii_lowercase()).ok_or_else(|| Error::unsupported(&call.name))
}

/// The name and the arguments of a call that [`super::query_forms`] has brought in.
pub fn internal_call(written: &ast::Expr) -> Option<(&str, Vec<&ast::Expr>)> {
    let ast::Expr::Function(call) = written else { return None };
    let name = simple_name(&call.name).ok().filter(|name| name.quote_style == Some(INTERNAL))?;
    Some((&name.value, plain_arguments(call).ok().filter(|args| !args.is_empty())?))
}

/// The arguments of a call that has nothing else.
pub fn argument_list(call: &ast::Function) -> Result<&[FunctionArg]> {
    let (args, is_modified) = match &call.args {
        FunctionArguments::None => (&[][..], false),
        FunctionArguments::List(list) => {
            (&list.args[..], list.duplicate_treatment.is_some() || !list.clauses.is_empty())
        }
        FunctionArguments::Subquery(_) => return Err(Error::invalid("a subquery needs parentheses of its own")),
    };
    if is_modified
        || call.filter.is_some()
        || call.over.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
    {
        let message = format!("{} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER or OVER", call.name);
        return Err(Error::invalid(message));
    }
    Ok(args)
}

/// Those without names, and those with.
pub fn split_arguments(args: &[FunctionArg]) -> Result<Arguments<'_>> {
    let (mut positional, mut named) = (Vec::new(), Vec::new());
    for arg in args {
        match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => positional.push(value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => named.push((name, value)),
            other => return Err(Error::invalid(format!("{:.40} cannot be an argument here", other.to_string()))),
        }
    }
    Ok((positional, named))
}

pub fn arguments(call: &ast::Function) -> Result<Arguments<'_>> {
    split_arguments(argument_list(call)?)
}

pub fn plain_arguments(call: &ast::Function) -> Result<Vec<&ast::Expr>> {
    without_names(arguments(call)?)
}

fn without_names((positional, named): Arguments<'_>) -> Result<Vec<&ast::Expr>> {
    named
        .first()
        .map_or(Ok(positional), |(name, _)| Err(Error::unsupported(format!("the named argument {name}")).near(name)))
}

impl<'a> Parts<'a> {
    pub fn of(call: &'a ast::Function) -> Result<Self> {
        let FunctionArguments::List(list) = &call.args else {
            return Err(Error::invalid("a subquery needs parentheses of its own"));
        };
        let mut parts = Self {
            is_distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            ..Self::default()
        };
        let mut nulls = call.null_treatment;
        for modifier in &list.clauses {
            match modifier {
                Modifier::OrderBy(keys) if call.within_group.is_empty() => parts.order_by = keys,
                Modifier::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                other => return Err(Error::unsupported(format!("{other} in a call"))),
            }
        }
        parts.ignores_nulls = nulls == Some(ast::NullTreatment::IgnoreNulls);
        let is_star = matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        if !(is_star && !parts.is_distinct && name_of(call)? == "count") {
            parts.args = without_names(split_arguments(&list.args)?)?;
        }
        Ok(parts)
    }
}

/// A session has one schema, which DuckDB's names for its own also mean.
pub fn simple_name(name: &ObjectName) -> Result<&Ident> {
    let is_ours = |part: &ObjectNamePart| {
        part.as_ident()
            .is_some_and(|schema| ["main", "memory", "temp"].iter().any(|own| schema.value.eq_ignore_ascii_case(own)))
    };
    match name.0.split_last() {
        Some((ObjectNamePart::Identifier(last), schemas)) if schemas.iter().all(is_ours) => Ok(last),

        _ => Err(Error::unsupported(format!("the schema in {name}"))
            .with_hint(format!("if it is a file, write '{name}'"))
            .near(name)),
    }
}

pub fn alias_columns(ast::TableAlias { name, columns, at, explicit: _ }: &ast::TableAlias) -> Result<Vec<String>> {
    let is_typed = columns.iter().any(|column| column.data_type.is_some());
    refuse([(at.is_some(), "AS … AT"), (is_typed, "a type in a list of column names")]).near(name)?;
    Ok(columns.iter().map(|column| column.name.value.clone()).collect())
}

/// The operands of a chain of one operator. The chain leans left, and may be far longer than the stack is deep.
pub fn chain<'a>(mut node: &'a ast::Expr, operator: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = node
        && op == operator
    {
        operands.push(&**right);
        node = left;
    }
    operands.push(node);
    operands.reverse();
    operands
}

/// The rows of a query that is `VALUES` and no more.
pub fn bare_values(query: &ast::Query) -> Option<&ast::Values> {
    let is_bare =
        query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
    match &*query.body {
        SetExpr::Values(values) if is_bare && query.locks.is_empty() && query.for_clause.is_none() => Some(values),
        _ => None,
    }
}
