//! Calls of aggregate functions, and of `grouping`.

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::binder::{Binder, Clause, Frame};
use super::deferred::lift;
use super::location::{Located, refuse};
use super::syntax::{Parts, plain_arguments};
use super::title;
use crate::aggregate::{self, AggregateCall, Formula};
use crate::error::{Error, Result};
use crate::expr::{Expr, collation_of, marked};
use crate::plan::{columns_of, only_if};

impl Binder<'_> {
    pub fn is_aggregate(&self, name: &str) -> bool {
        aggregate::is_aggregate(name)
            || self.catalog.aggregate(name).is_some()
            || matches!(name, "percentile_cont" | "percentile_disc")
    }

    pub fn aggregate(&mut self, name: &str, written: &ast::Function) -> Result<Expr> {
        let clause = Clause::plain("an aggregate's argument");
        let Formula { calls, finish } = self.in_clause(clause, |binder| binder.formula(name, written))?;
        // One that reads only the columns of a query further out is that query's aggregate.
        let (reads, innermost) = (columns_of(calls.iter().flat_map(AggregateCall::exprs)), self.frames.len() - 1);
        let owns = |frame: &Frame| {
            reads.iter().any(|id| frame.pending.get(*id).is_some())
                || !columns_of(frame.fields.iter().map(|field| &field.expr)).is_disjoint(&reads)
        };
        let level = if innermost == 0 { 0 } else { self.frames.iter().rposition(owns).unwrap_or(innermost) };
        let frame = &mut self.frames[level];
        if !frame.clause.aggregates {
            return Err(frame.clause.refuse("an aggregate"));
        }
        let set_aside = |call: AggregateCall| {
            let (data_type, collation) =
                (call.data_type.clone(), call.args.first().and_then(collation_of).map(String::from));
            let known = frame.aggregates.iter().find(|known| known.1 == call && !call.exprs().any(Expr::is_volatile));
            let id = known.map(|known| known.0).unwrap_or_else(|| {
                let id = self.names.fresh(call.to_sql(&|arg| arg.to_sql(&|id| self.names.of(id).into())));
                frame.aggregates.push((id, call));
                id
            });
            marked(Expr::Column(id, data_type), collation.as_deref())
        };
        finish(calls.into_iter().map(set_aside).collect())
    }

    pub fn formula(&mut self, mut name: &str, written: &ast::Function) -> Result<Formula> {
        let parts = Parts::of(written)?;
        refuse([(parts.ignores_nulls, &format!("IGNORE NULLS in {name}"))])?;
        let mut args = self.exprs(parts.args)?;
        if name == "count" && parts.is_distinct && args.len() > 1 {
            args = vec![super::hive::distinct_row(args)?];
        }
        let mut order_by = self.written_keys(parts.order_by, None)?;
        order_by.extend(self.written_keys(&written.within_group, None)?);
        let takes_key =
            matches!(name, "quantile_cont" | "quantile_disc") && args.len() == 1 && !written.within_group.is_empty();
        if takes_key || matches!(name, "percentile_cont" | "percentile_disc") || name == "mode" && args.is_empty() {
            let ([_], [key]) = (&written.within_group[..], &order_by[..]) else {
                return Err(Error::invalid(format!("{name} needs WITHIN GROUP (ORDER BY one key)")));
            };
            args.insert(0, key.expr.clone());
            name = match name {
                "percentile_cont" => "quantile_cont",
                "percentile_disc" => "quantile_disc",
                other => other,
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
        let order_by = super::order::collated(order_by);
        if let ("median" | "quantile_cont", [Expr::Column(id, crate::data::types::HUGEINT), ..], []) =
            (name, &args[..], &order_by[..])
            && self.decimals.contains(id)
        {
            args[0] = args[0].clone().written_as_decimal();
        }
        let mut formula = match self.catalog.aggregate(name) {
            Some(custom) => Formula::of(aggregate::custom_call(custom, args.clone())?),
            None => super::collate::aggregate(name, args.clone(), parts.is_distinct)?,
        };
        refuse([(parts.is_distinct && formula.calls.len() > 1, &format!("DISTINCT in {name}"))])?;
        let filter = written.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        for call in &mut formula.calls {
            call.distinct |= parts.is_distinct;
            call.filter = match (call.filter.take(), filter.clone()) {
                (Some(own), Some(written)) => Some(Expr::And(vec![written.clone(), only_if(written, own)])),
                (own, written) => own.or(written),
            };
            // A row that the filter drops must not fail the query.
            if let Some(filter) = filter.as_ref().filter(|filter| !filter.is_volatile()) {
                for arg in call.args.iter_mut().filter(|arg| arg.can_fail()) {
                    *arg = only_if(filter.clone(), arg.clone());
                }
            }
            // `count(1)` counts rows, but `count(DISTINCT 1)` still needs its argument.
            if call.distinct && call.args.is_empty() {
                call.args.clone_from(&args);
            }
            call.set_order(&order_by, &args)?;
        }
        Ok(formula)
    }

    pub fn grouping(&mut self, call: &ast::Function) -> Result<Expr> {
        let clause = self.frame().clause;
        if !clause.aggregates {
            return Err(clause.refuse("grouping"));
        }
        let args = self.exprs(plain_arguments(call)?)?;
        if !(1..64).contains(&args.len()) {
            return Err(Error::invalid("grouping takes from 1 to 63 keys"));
        }
        let id = self.names.fresh(title::of_call(call));
        self.frame().groupings.push((id, args, call.name.location()));
        Ok(Expr::Column(id, DataType::Int64))
    }
}
