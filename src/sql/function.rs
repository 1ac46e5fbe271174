//! Calls: which kind of function each names, and the scalar ones.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, FunctionArguments};

use super::binder::{Binder, Clause};
use super::identifier::quoted;
use super::location::{Locate, refuse, suggest};
use super::scope::Field;
use super::syntax::{self, arguments, name_of, plain_arguments};
use crate::aggregate;
use crate::context::lock;
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::{self, Expr};

/// What binding a lambda counts as, toward the limit on a statement's terms.
const LAMBDA_NODES: usize = 10;

impl Binder<'_> {
    pub fn function(&mut self, call: &ast::Function) -> Result<Expr> {
        refuse([
            (call.uses_odbc_syntax, "{fn …}"),
            (call.parameters != FunctionArguments::None, "a second list of arguments"),
        ])?;
        let name = name_of(call)?;
        if syntax::simple_name(&call.name).is_err() {
            let path = call.name.0.iter().filter_map(ast::ObjectNamePart::as_ident).take(call.name.0.len() - 1);
            let receiver = self.named_value(&path.cloned().collect::<Vec<_>>())?;
            return self.method(receiver, call);
        }
        match (name.as_str(), &call.args) {
            _ if call.over.is_none()
                && let Some(forms) = self.catalog.named_macro(&name, false) =>
            {
                self.scalar_macro(&name, forms, None, arguments(call)?)
            }
            (_, _) if let Some(over) = &call.over => self.window(&name, call, over),
            ("array", FunctionArguments::Subquery(query)) => self.list_subquery(query),
            ("columns", _) => self.expanded_column(call),
            (super::desugar::UNPACKED, _) => Err(Error::invalid("*COLUMNS must be an argument, or an item of a list")),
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
            ("current_setting", _) if let [name] = plain_arguments(call)?[..] => {
                let name = expr::format::scalar(&self.constant(name, "current_setting")?);
                Ok(super::literal::text(&self.context.settings.get(&name)?))
            }
            ("getvariable", _) if let [name] = plain_arguments(call)?[..] => {
                let name = expr::format::scalar(&self.constant(name, "getvariable")?);
                Ok(self.catalog.variable(&name)?.cloned().map_or(crate::plan::null(DataType::Null), Expr::Literal))
            }
            ("setseed", _) if let [seed] = plain_arguments(call)?[..] => self.set_seed(seed),
            _ if self.is_aggregate(&name) => self.aggregate(&name, call),
            _ => self.scalar_call(&name, None, call),
        }
    }

    /// It takes effect when it is bound, for this statement and those after it.
    fn set_seed(&mut self, written: &ast::Expr) -> Result<Expr> {
        let seed = super::cast::convert(Expr::Literal(self.constant(written, "setseed")?), &DataType::Float64)?;
        match seed.constant()?.value {
            Value::Float(seed) if seed.get().abs() <= 1.0 => {
                *lock(&self.context.monitor.seed) = Some(seed.get().to_bits())
            }
            _ => return Err(Error::invalid("setseed takes a number from -1 to 1")),
        }
        Ok(crate::plan::null(DataType::Null))
    }

    /// `receiver.f(x)` is `f(receiver, x)`.
    pub fn method(&mut self, receiver: Expr, call: &ast::Function) -> Result<Expr> {
        let name = name_of(call)?;
        self.scalar_call(&name, Some(receiver), call)
    }

    fn scalar_call(&mut self, name: &str, receiver: Option<Expr>, call: &ast::Function) -> Result<Expr> {
        if let Some(forms) = self.catalog.named_macro(name, false) {
            return self.scalar_macro(name, forms, receiver, arguments(call)?);
        } else if matches!(name, "struct_pack" | "struct_insert" | "struct_update") {
            return self.struct_call(name, receiver, call);
        }
        if let Some(function) = self.catalog.function(name) {
            let args = receiver.into_iter().chain(self.exprs(plain_arguments(call)?)?).collect();
            return expr::custom_call(function, args);
        }
        let of_items = name.strip_prefix("list_").filter(|name| aggregate::is_aggregate(name));
        if !expr::is_function(name) && of_items.is_none() {
            return Err(no_function(name));
        }
        let mut written = plain_arguments(call)?;
        let lambda = written.iter().position(|arg| matches!(arg, ast::Expr::Lambda(_))).map(|at| written.remove(at));
        let mut args: Vec<_> = receiver.into_iter().chain(self.exprs(written)?).collect();
        if let Some(ast::Expr::Lambda(lambda)) = lambda {
            return self.lambda_call(name, args, lambda);
        }
        if let Some(aggregate) = of_items.filter(|_| !expr::is_function(name)) {
            args.insert(args.len().min(1), Expr::text(aggregate));
            return self.checked_call("list_aggregate", args);
        }
        self.checked_call(name, args)
    }

    fn checked_call(&mut self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        // A few functions, such as nullif, are spelled out with an argument twice.
        let given: usize = args.iter().map(crate::plan::size).sum();
        let bound = expr::call(name, args)?;
        self.spend(crate::plan::size(&bound).saturating_sub(given))?;
        Ok(bound)
    }

    /// The functions whose named arguments are a struct's fields.
    fn struct_call(&mut self, name: &str, receiver: Option<Expr>, call: &ast::Function) -> Result<Expr> {
        let (positional, named) = arguments(call)?;
        let (mut positional, mut fields) = (positional.into_iter(), Vec::new());
        let whole = match receiver {
            None if name != "struct_pack" => positional.next().map(|whole| self.expr(whole)).transpose()?,
            receiver => receiver,
        };
        for value in positional {
            let field = match value {
                ast::Expr::Function(call) if name_of(call)? == super::desugar::UNPACKED => {
                    fields.extend(self.picked_columns(call)?.0.into_iter().map(|field| (field.name, field.expr)));
                    continue;
                }
                ast::Expr::Identifier(field) => field,
                ast::Expr::CompoundIdentifier(path) => &path[path.len() - 1],
                _ => return Err(Error::invalid("write each field as name := value").near(value)),
            };
            fields.push((field.value.clone(), self.expr(value)?));
        }
        for (field, value) in named {
            fields.push((field.value.clone(), self.expr(value)?));
        }
        let fields = expr::struct_pack(fields)?;
        if name == "struct_pack" && whole.is_none() {
            return Ok(fields);
        }
        self.checked_call(name, whole.into_iter().chain([fields]).collect())
    }

    fn lambda_call(&mut self, name: &str, args: Vec<Expr>, lambda: &ast::LambdaFunction) -> Result<Expr> {
        refuse([(
            lambda.params.iter().any(|parameter| parameter.data_type.is_some()),
            "a type for a lambda's parameter",
        )])?;
        expr::call_with_lambda(name, args, self.lambdas.len(), &mut |values| {
            if lambda.params.len() > values.len() {
                return Err(Error::invalid(format!("the lambda of {name} takes at most {} names", values.len())));
            }
            // A body may be bound twice, and so those inside it more often still.
            self.spend(LAMBDA_NODES)?;
            let parameters =
                lambda.params.iter().zip(values).map(|(parameter, value)| Field::new(&parameter.name.value, value));
            self.lambdas.push(parameters.collect());
            let body = self.in_clause(Clause::plain("a lambda"), |binder| binder.expr(&lambda.body));
            self.lambdas.pop();
            body
        })
    }
}

pub fn no_function(name: &str) -> Error {
    if aggregate::window_function(name).is_some() {
        return Error::invalid(format!("{name} is a window function")).with_hint("follow it with OVER (…)");
    }
    if name == "reducer" {
        return Error::invalid("reducer(…) must be all that follows DISTRIBUTE BY");
    }
    if let Some(spelling) = expr::hive_spelling(name) {
        return Error::unsupported(format!("Hive's function {name}")).with_hint(format!("write {spelling}"));
    }
    let all = expr::functions().chain(aggregate::functions()).chain(aggregate::window_functions());
    let names = all.flat_map(|function| [&function.name].into_iter().chain(function.aliases)).copied();
    suggest(Error::invalid(format!("there is no function named {}", quoted(name))), name, names)
}
