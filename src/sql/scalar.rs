//! Expressions: SQL's operators and special forms, as calls of the function table.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, AccessExpr, BinaryOperator, CastKind, InTarget, Subscript, UnaryOperator};

use super::binder::Binder;
use super::cast::{self, convert};
use super::desugar::UNPACKED;
use super::limits;
use super::literal::{self, text};
use super::location::{Locate, refuse};
use super::scope::field_of;
use super::shorthand::OPEN_END;
use super::syntax::{self, chain};
use super::token_tree::INTERNAL;
use crate::data::Value;
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, call};
use crate::plan::{bigint, is_null, not, null, truth};

fn negated_if(negated: bool, value: Expr) -> Expr {
    if negated { not(value) } else { value }
}

/// The parser takes `t.x.f()` for a function in a schema. This gives `t.x` and `f()`.
fn dotted(call: &ast::Function) -> Option<(ast::Expr, ast::Function)> {
    let (last, path) =
        call.name.0.split_last().filter(|_| call.name.0.len() > 1 && syntax::simple_name(&call.name).is_err())?;
    let path = path.iter().filter_map(ast::ObjectNamePart::as_ident).cloned().collect();
    Some((
        ast::Expr::CompoundIdentifier(path),
        ast::Function { name: ast::ObjectName(vec![last.clone()]), ..call.clone() },
    ))
}

fn comparison(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

impl Binder<'_> {
    pub fn expr(&mut self, written: &ast::Expr) -> Result<Expr> {
        self.expression_levels += 1;
        let bound = limits::check(self.expression_levels - 1, limits::EXPRESSION_LEVELS, "levels in an expression")
            .and_then(|()| self.node(written));
        self.expression_levels -= 1;
        bound.near(written)
    }

    /// `*COLUMNS(…)` among them gives one for each of its columns.
    pub fn exprs<'e>(&mut self, written: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        let written = written.into_iter();
        let mut bound = Vec::with_capacity(written.size_hint().0);
        for item in written {
            match item {
                ast::Expr::Function(call) if syntax::name_of(call)? == UNPACKED => {
                    bound.extend(self.picked_columns(call).near(item)?.0.into_iter().map(|field| field.expr));
                }
                _ => bound.push(self.expr(item)?),
            }
        }
        Ok(bound)
    }

    pub fn condition(&mut self, written: &ast::Expr) -> Result<Expr> {
        convert(self.expr(written)?, &DataType::Boolean).near(written)
    }

    fn apply<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e Box<ast::Expr>>) -> Result<Expr> {
        call(name, self.exprs(args.into_iter().map(|arg| &**arg))?)
    }

    fn node(&mut self, written: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        let is = |value: Expr, op, wanted| expr::compare(op, value, truth(wanted));
        match written {
            Sql::Identifier(name) => self.named_value(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(path) => self.named_value(path),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(typed) => cast::bind(self.literal(&typed.value.value)?, &typed.data_type, false),
            Sql::Interval(interval) => self.interval(interval),
            Sql::Nested(inner) => self.expr(inner),
            Sql::Function(call) if let Some((receiver, method)) = dotted(call) => {
                match self.with_receiver(|| receiver, &method)? {
                    Some(value) => Ok(value),
                    None => self.function(call),
                }
            }
            Sql::Function(function) => self.function(function),
            Sql::UnaryOp { op, expr } => self.unary(op, expr),
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operands =
                    chain(written, op).into_iter().map(|operand| self.condition(operand)).collect::<Result<_>>()?;
                Ok(if *op == BinaryOperator::And { Expr::And(operands) } else { Expr::Or(operands) })
            }
            Sql::BinaryOp { left, op, right } => binary(self.operand(left, right)?, op, self.operand(right, left)?),
            Sql::IsNull(value) | Sql::IsUnknown(value) => Ok(is_null(self.expr(value)?)),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => Ok(not(is_null(self.expr(value)?))),
            Sql::IsTrue(value) => is(self.condition(value)?, Comparison::NotDistinct, true),
            Sql::IsFalse(value) => is(self.condition(value)?, Comparison::NotDistinct, false),
            Sql::IsNotTrue(value) => is(self.condition(value)?, Comparison::Distinct, true),
            Sql::IsNotFalse(value) => is(self.condition(value)?, Comparison::Distinct, false),
            Sql::IsDistinctFrom(left, right) => {
                expr::compare(Comparison::Distinct, self.expr(left)?, self.expr(right)?)
            }
            Sql::IsNotDistinctFrom(left, right) => {
                expr::compare(Comparison::NotDistinct, self.expr(left)?, self.expr(right)?)
            }
            Sql::Between { expr, negated, low, high } => {
                let value = self.expr(expr)?;
                let value = self.reusable(value)?;
                let low = expr::compare(Comparison::GreaterOrEqual, value.clone(), self.expr(low)?)?;
                let high = expr::compare(Comparison::LessOrEqual, value, self.expr(high)?)?;
                Ok(negated_if(*negated, Expr::And(vec![low, high])))
            }
            Sql::In { expr, target, negated, global: false } => Ok(negated_if(*negated, self.is_in(expr, target)?)),
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                Ok(negated_if(*negated, self.apply("like", [expr, pattern].into_iter().chain(escape_char))?))
            }
            Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                Ok(negated_if(*negated, self.apply("ilike", [expr, pattern].into_iter().chain(escape_char))?))
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char: None } => {
                Ok(negated_if(*negated, self.apply("regexp_full_match", [expr, pattern])?))
            }
            Sql::RLike { negated, expr, pattern, .. } => {
                let text = convert(self.expr(expr)?, &crate::data::types::TEXT)?;
                Ok(negated_if(*negated, call("regexp_matches", vec![text, self.expr(pattern)?])?))
            }
            Sql::AnyOp { left, compare_op, right, .. } if let Some(op) = comparison(compare_op) => {
                self.any(left, op, right)
            }
            Sql::AllOp { left, compare_op, right } if let Some(op) = comparison(compare_op) => {
                self.any(left, op.negated(), right).map(not)
            }
            Sql::Exists { subquery, negated } => Ok(negated_if(*negated, self.exists(subquery)?)),
            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::Cast { kind, expr, data_type, format: None } => {
                cast::bind(self.expr(expr)?, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Tuple(items) => call("row", self.exprs(items)?),
            Sql::Array(array) => call("list_value", self.exprs(&array.elem)?),
            Sql::Dictionary(fields) => {
                let fields = fields.iter().map(|field| Ok((field.key.value.clone(), self.expr(&field.value)?)));
                expr::struct_pack(fields.collect::<Result<_>>()?)
            }
            Sql::Map(map) => {
                let keys = self.apply("list_value", map.entries.iter().map(|entry| &entry.key))?;
                call("map", vec![keys, self.apply("list_value", map.entries.iter().map(|entry| &entry.value))?])
            }
            _ => self.worded_call(written),
        }
    }

    /// The functions that SQL spells with keywords.
    fn worded_call(&mut self, written: &ast::Expr) -> Result<Expr> {
        use ast::CeilFloorKind::DateTimeField as To;
        use ast::DateTimeField::NoDateTime;
        use ast::Expr as Sql;
        match written {
            Sql::Extract { field, expr, syntax: _ } => call(
                "date_part",
                vec![text(&field.to_string().trim_matches(['\'', '"']).to_lowercase()), self.expr(expr)?],
            ),
            Sql::Ceil { expr, field: To(NoDateTime) } => self.apply("ceil", [expr]),
            Sql::Floor { expr, field: To(NoDateTime) } => self.apply("floor", [expr]),
            Sql::Position { expr, r#in } => self.apply("strpos", [r#in, expr]),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let mut args =
                    vec![self.expr(expr)?, substring_from.as_ref().map_or(Ok(bigint(1)), |from| self.expr(from))?];
                args.extend(self.exprs(substring_for.as_deref())?);
                call("substring", args)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                call(
                    name,
                    self.exprs(
                        [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                    )?,
                )
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.apply("overlay", [expr, overlay_what, overlay_from].into_iter().chain(overlay_for))
            }
            Sql::AtTimeZone { timestamp, time_zone } => self.apply("timezone", [time_zone, timestamp]),
            Sql::Lambda(_) => Err(Error::invalid("a lambda must be the last argument of a function on lists")),
            Sql::Collate { expr, collation } => super::collate::bind(self.expr(expr)?, collation),
            Sql::Wildcard(_) | Sql::QualifiedWildcard(..) => Err(Error::invalid("* cannot be used here")),
            _ => Err(Error::unsupported(format!("the expression {:.60}", written.to_string()))),
        }
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        let name = match (op, operand) {
            (UnaryOperator::Not, _) => return self.condition(operand).map(not),
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }),
            ) => {
                return literal::number(&format!("-{digits}"));
            }
            (UnaryOperator::Minus, _) => "-",
            (UnaryOperator::Plus, _) => "+",
            (UnaryOperator::BitwiseNot, _) => "~",
            (UnaryOperator::PGAbs, _) => "abs",
            _ => return Err(Error::unsupported(format!("the operator {op}"))),
        };
        call(name, vec![self.expr(operand)?])
    }

    fn is_in(&mut self, value: &ast::Expr, target: &InTarget) -> Result<Expr> {
        match target {
            InTarget::Subquery(query) => self.any_row(value, Comparison::Equal, query),
            InTarget::List(items) if items.is_empty() => {
                Ok(crate::plan::only_if(not(is_null(self.expr(value)?)), truth(false)))
            }
            InTarget::List(items) => {
                let (value, items) = (self.expr(value)?, self.exprs(items)?);
                let copies = items.iter().filter(|item| !item.is_constant()).count();
                self.spend(copies * crate::plan::size(&value))?;
                expr::in_list(if copies > 0 { self.reusable(value)? } else { value }, items)
            }
            InTarget::Unnest(whole) => call("contains", self.exprs([whole, value])?),
            InTarget::Table { name, .. } => Err(Error::unsupported(format!("IN {name}"))),
        }
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand =
            operand.map(|operand| self.expr(operand).and_then(|operand| self.reusable(operand))).transpose()?;
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        for ast::CaseWhen { condition, result } in branches {
            tests.push(match &operand {
                Some(operand) => {
                    expr::compare(Comparison::Equal, self.reusable(operand.clone())?, self.expr(condition)?)
                        .near(condition)?
                }
                None => self.condition(condition)?,
            });
            results.push(self.expr(result)?);
        }
        results.push(otherwise.map_or(Ok(null(DataType::Null)), |otherwise| self.expr(otherwise))?);
        let mut results = expr::unify(results)?;
        let otherwise = Box::new(results.remove(tests.len()));
        Ok(Expr::Case { branches: tests.into_iter().zip(results).collect(), otherwise })
    }

    /// `receiver.f(x)`, if `f` must bind its arguments itself, as an aggregate or a window function must.
    fn with_receiver(&mut self, receiver: impl FnOnce() -> ast::Expr, method: &ast::Function) -> Result<Option<Expr>> {
        let name = syntax::name_of(method)?;
        if method.over.is_none() && !self.is_aggregate(&name) {
            return Ok(None);
        }
        let mut call = method.clone();
        let ast::FunctionArguments::List(list) = &mut call.args else { return Ok(None) };
        list.args.insert(0, ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(receiver())));
        self.function(&call).near(&method.name).map(Some)
    }

    /// `.field`, `[index]`, `[from:to]` and `.function(…)`, one after another.
    fn access(&mut self, root: &ast::Expr, mut steps: &[AccessExpr]) -> Result<Expr> {
        limits::check(steps.len(), limits::EXPRESSION_LEVELS, "levels in an expression")?;
        let mut start = None;
        for (at, step) in steps.iter().enumerate().rev() {
            let AccessExpr::Dot(ast::Expr::Function(method)) = step else { continue };
            let receiver =
                || ast::Expr::CompoundFieldAccess { root: Box::new(root.clone()), access_chain: steps[..at].to_vec() };
            start = self.with_receiver(receiver, method)?;
            if start.is_some() {
                steps = &steps[at + 1..];
                break;
            }
        }
        let mut value = if let Some(start) = start {
            start
        } else if let ast::Expr::Identifier(first) = root {
            let mut path = vec![first.clone()];
            while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = steps {
                path.push(name.clone());
                steps = rest;
            }
            self.named_value(&path)?
        } else {
            self.expr(root)?
        };
        for step in steps {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => field_of(value, name)?,
                AccessExpr::Dot(ast::Expr::Function(method)) => self.method(value, method).near(&method.name)?,
                AccessExpr::Dot(other) => {
                    return Err(Error::unsupported(format!(".{:.40}", other.to_string())).near(other));
                }
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    call("list_extract", vec![value, self.expr(index)?])?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let stride = self.exprs(stride)?;
                    let is_backward = stride
                        .iter()
                        .any(|step| matches!(step.constant().map(|step| step.value), Ok(Value::Integer(..0))));
                    let is_open = |end: &&ast::Expr| matches!(end, ast::Expr::Identifier(name) if name.quote_style == Some(INTERNAL) && name.value == OPEN_END);
                    let (lower_bound, upper_bound) =
                        (lower_bound.as_ref(), upper_bound.as_ref().filter(|end| !is_open(end)));
                    let (first, last) = if is_backward { (-1, 1) } else { (1, -1) };
                    let mut bound =
                        |written: Option<_>, edge| written.map_or(Ok(bigint(edge)), |bound| self.expr(bound));
                    call(
                        "list_slice",
                        [vec![value, bound(lower_bound, first)?, bound(upper_bound, last)?], stride].concat(),
                    )?
                }
            };
        }
        Ok(value)
    }
}

fn binary(left: Expr, op: &BinaryOperator, right: Expr) -> Result<Expr> {
    use BinaryOperator::*;
    if let Some(op) = comparison(op) {
        return expr::compare(op, left, right);
    }
    let symbol = op.to_string();
    let name = match op {
        BitwiseXor => "pow",
        PGRegexMatch | PGRegexNotMatch => "regexp_full_match",
        PGLikeMatch | PGNotLikeMatch => "like",
        PGILikeMatch | PGNotILikeMatch => "ilike",
        Glob => "~~~",
        Spaceship => return super::hive::null_safe_equal(left, right),
        MyIntegerDivide => return super::hive::integer_divide(left, right),
        PGRegexIMatch | PGRegexNotIMatch => {
            return Ok(negated_if(*op == PGRegexNotIMatch, call("regexp_full_match", vec![left, right, text("i")])?));
        }
        Custom(symbol) if symbol == "<->" => "list_distance",
        ArrowAt => return call("list_has_all", vec![right, left]),
        _ => &symbol,
    };
    refuse([(!expr::is_function(name) || matches!(op, Regexp | Match), &format!("the operator {op}"))])?;
    Ok(negated_if(matches!(op, PGRegexNotMatch | PGNotLikeMatch | PGNotILikeMatch), call(name, vec![left, right])?))
}
