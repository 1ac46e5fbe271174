//! Calls of scalar and aggregate functions.

use arrow::datatypes::DataType;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause as Modifier, FunctionArguments, Ident,
};

use super::binder::{Binder, Clause};
use super::deferred::lift;
use super::place::{Locate, Place, refuse, suggest};
use super::scope::Field;
use super::{table, title, window};
use crate::aggregate::{self, AggregateCall};
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::columns_of;

type Arguments<'a> = (Vec<&'a ast::Expr>, Vec<(&'a Ident, &'a ast::Expr)>);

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

/// The name and the one argument of a call that [`super::respell`] has brought in.
pub fn internal_call(written: &ast::Expr) -> Option<(&str, &ast::Expr)> {
    let ast::Expr::Function(call) = written else { return None };
    let name = table::simple_name(&call.name).ok().filter(|name| name.quote_style == Some(super::tokens::INTERNAL))?;
    Some((&name.value, plain_arguments(call).ok()?.pop()?))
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

impl Binder<'_> {
    pub fn function(&mut self, call: &ast::Function) -> Result<Expr> {
        refuse([
            (call.uses_odbc_syntax, "{fn …}"),
            (call.parameters != FunctionArguments::None, "a second list of arguments"),
        ])?;
        let name = name_of(call)?;
        if table::simple_name(&call.name).is_err() {
            let path = call.name.0.iter().filter_map(ast::ObjectNamePart::as_ident).take(call.name.0.len() - 1);
            let receiver = self.named_value(&path.cloned().collect::<Vec<_>>())?;
            return self.method(receiver, call);
        }
        match (name.as_str(), &call.args) {
            (_, _) if let Some(over) = &call.over => self.window(&name, call, over),
            ("array", FunctionArguments::Subquery(query)) => self.list_subquery(query),
            ("columns", _) => self.expanded_column(call),
            ("grouping" | "grouping_id", _) => self.grouping(call),
            ("unnest", _) => match self.unnest(call)? {
                (item, 0) => Ok(item),
                _ => Err(Error::invalid("unnest of a struct must be a whole item of the SELECT")),
            },
            ("regexp_split_to_table", _) => {
                let list = self.scalar_call("regexp_split_to_array", None, call)?;
                self.items_here(list)
            }
            ("generate_subscripts", _) => {
                let length = expr::call("array_length", self.exprs(plain_arguments(call)?.into_iter().take(1))?)?;
                let is_first = matches!(plain_arguments(call)?[..], [_, dimension] if dimension.to_string() == "1");
                refuse([(!is_first, "generate_subscripts for any dimension but 1")])?;
                self.items_here(expr::call("generate_series", vec![crate::plan::bigint(1), length])?)
            }
            ("struct_pack", _) => {
                let (positional, named) = arguments(call)?;
                let mut fields = Vec::new();
                for value in positional {
                    let ast::Expr::Identifier(name) = value else {
                        return Err(Error::invalid("write each field as name := value").near(value));
                    };
                    fields.push((name.value.clone(), self.expr(value)?));
                }
                for (name, value) in named {
                    fields.push((name.value.clone(), self.expr(value)?));
                }
                expr::struct_pack(fields)
            }
            ("current_setting", _) if let [name] = plain_arguments(call)?[..] => {
                let name = expr::spell::scalar(&self.constant(name, "current_setting")?);
                Ok(super::literal::text(&self.context.settings.get(&name)?))
            }
            _ if self.is_aggregate(&name) => self.aggregate(&name, call),
            _ => self.scalar_call(&name, None, call),
        }
    }

    /// `receiver.f(x)` is `f(receiver, x)`.
    pub fn method(&mut self, receiver: Expr, call: &ast::Function) -> Result<Expr> {
        let name = name_of(call)?;
        refuse([(self.is_aggregate(&name) || name == "unnest", &format!("calling {name} after a dot"))])?;
        self.scalar_call(&name, Some(receiver), call)
    }

    fn scalar_call(&mut self, name: &str, receiver: Option<Expr>, call: &ast::Function) -> Result<Expr> {
        if !expr::is_function(name) {
            return Err(no_function(name));
        }
        let mut written = plain_arguments(call)?;
        let lambda = written.pop_if(|last| matches!(last, ast::Expr::Lambda(_)));
        let mut args: Vec<_> = receiver.into_iter().chain(self.exprs(written)?).collect();
        if let Some(ast::Expr::Lambda(lambda)) = lambda {
            let list = args.pop().filter(|_| args.is_empty() && lambda.params.len() <= 2);
            return self.lambda_call(
                name,
                list.ok_or_else(|| Error::invalid("expected a list, and a lambda of one or two names"))?,
                lambda,
            );
        }
        // A few functions, such as nullif, are spelled out with an argument twice.
        let given: usize = args.iter().map(crate::plan::size).sum();
        let bound = expr::call(name, args)?;
        self.spend(crate::plan::size(&bound).saturating_sub(given))?;
        Ok(bound)
    }

    fn lambda_call(&mut self, name: &str, list: Expr, lambda: &ast::LambdaFunction) -> Result<Expr> {
        refuse([(
            lambda.params.iter().any(|parameter| parameter.data_type.is_some()),
            "a type for a lambda's parameter",
        )])?;
        expr::call_with_lambda(name, list, self.lambdas.len(), |values| {
            let parameters =
                lambda.params.iter().zip(values).map(|(parameter, value)| Field::new(&parameter.name.value, value));
            self.lambdas.push(parameters.collect());
            let body = self.in_clause(Clause::plain("a lambda"), |binder| binder.expr(&lambda.body));
            self.lambdas.pop();
            body
        })
    }

    pub fn is_aggregate(&self, name: &str) -> bool {
        aggregate::is_aggregate(name)
            || self.catalog.aggregate(name).is_some()
            || matches!(name, "percentile_cont" | "percentile_disc")
    }

    fn aggregate(&mut self, name: &str, written: &ast::Function) -> Result<Expr> {
        let clause = Clause::plain("an aggregate's argument");
        let call = self.in_clause(clause, |binder| binder.aggregate_call(name, written))?;
        // One that reads only the columns of a query further out is that query's aggregate.
        let (reads, innermost) = (columns_of(call.exprs()), self.frames.len() - 1);
        let owns = |frame: &super::binder::Frame| {
            reads.iter().any(|id| frame.pending.get(*id).is_some())
                || !columns_of(frame.fields.iter().map(|field| &field.expr)).is_disjoint(&reads)
        };
        let level = if innermost == 0 { 0 } else { self.frames.iter().rposition(owns).unwrap_or(innermost) };
        let frame = &mut self.frames[level];
        if !frame.clause.aggregates {
            return Err(frame.clause.refuse("an aggregate"));
        }
        let data_type = call.data_type.clone();
        let known = frame.aggregates.iter().find(|known| known.1 == call && !call.exprs().any(Expr::is_volatile));
        let id = known.map(|known| known.0).unwrap_or_else(|| {
            let name = call.to_sql(&|arg| arg.to_sql(&|id| self.names.of(id).into()));
            frame.aggregates.push((self.names.fresh(name), call));
            frame.aggregates[frame.aggregates.len() - 1].0
        });
        Ok(Expr::Column(id, data_type))
    }

    pub fn aggregate_call(&mut self, name: &str, written: &ast::Function) -> Result<AggregateCall> {
        let parts = Parts::of(written)?;
        refuse([(parts.ignores_nulls, &format!("IGNORE NULLS in {name}"))])?;
        let mut args = self.exprs(parts.args)?;
        let mut order_by = self.sort_keys(parts.order_by, None)?;
        order_by.extend(self.sort_keys(&written.within_group, None)?);
        let mut name = name;
        if matches!(name, "percentile_cont" | "percentile_disc") || name == "mode" && args.is_empty() {
            let ([_], Some(key)) = (&written.within_group[..], order_by.pop()) else {
                return Err(Error::invalid(format!("{name} needs WITHIN GROUP (ORDER BY one key)")));
            };
            if key.order.descending {
                refuse([(args.iter().any(|arg| arg.data_type().is_nested()), "a list of fractions with DESC")])?;
                args = args.into_iter().map(from_the_top).collect::<Result<_>>()?;
            }
            args.insert(0, key.expr);
            name = match name {
                "percentile_cont" => "quantile_cont",
                "percentile_disc" => "quantile_disc",
                mode => mode,
            };
        }
        if parts.is_distinct {
            let distinct: Vec<_> = args.iter().map(|arg| (usize::MAX, arg.clone())).collect();
            for mut key in order_by.iter().map(|key| key.expr.clone()) {
                lift(&mut key, &distinct);
                if columns_of([&key]).iter().any(|id| *id != usize::MAX) {
                    return Err(Error::invalid("with DISTINCT, an aggregate's ORDER BY may use only its arguments"));
                }
            }
        }
        let mut call = match self.catalog.aggregate(name) {
            Some(custom) => aggregate::custom_call(custom, args)?,
            None => {
                aggregate::call(name, args.clone()).map(|call| counted_distinctly(call, args, parts.is_distinct))?
            }
        };
        call.distinct = parts.is_distinct;
        call.filter = written.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        if call.function.sees_order() {
            call.order_by = order_by;
        }
        Ok(call)
    }

    fn grouping(&mut self, call: &ast::Function) -> Result<Expr> {
        let clause = self.frame().clause;
        if !clause.aggregates {
            return Err(clause.refuse("grouping"));
        }
        let args = self.exprs(plain_arguments(call)?)?;
        if !(1..64).contains(&args.len()) {
            return Err(Error::invalid("grouping takes from 1 to 63 keys"));
        }
        let id = self.names.fresh(title::of_call(call));
        self.frame().groupings.push((id, args, call.name.place()));
        Ok(Expr::Column(id, DataType::Int64))
    }
}

/// `count(1)` counts rows, but `count(DISTINCT 1)` still needs its argument.
fn counted_distinctly(call: AggregateCall, args: Vec<Expr>, is_distinct: bool) -> AggregateCall {
    if is_distinct && call.args.is_empty() { AggregateCall { args, ..call } } else { call }
}

/// A quantile's fraction counts down from the greatest value when it is negative, which 0 cannot be.
fn from_the_top(fraction: Expr) -> Result<Expr> {
    match super::scalar::convert(fraction, &DataType::Float64)?.constant()?.value {
        Value::Float(fraction) => {
            let negated = if fraction.get() == 0.0 { 1.0 } else { -fraction.get() };
            Ok(Expr::literal(Value::float(negated), DataType::Float64))
        }
        other => Ok(Expr::literal(other, DataType::Float64)),
    }
}

pub fn no_function(name: &str) -> Error {
    if window::is_window_function(name) {
        return Error::invalid(format!("{name} is a window function")).with_hint("follow it with OVER (…)");
    }
    if name == "reducer" {
        return Error::invalid("reducer(…) must be all that follows DISTRIBUTE BY");
    }
    let all = expr::functions().chain(aggregate::functions()).chain(aggregate::window_functions());
    let names = all.flat_map(|function| [&function.name].into_iter().chain(function.aliases)).copied();
    suggest(Error::invalid(format!("there is no function named {}", title::quoted(name))), name, names)
}
