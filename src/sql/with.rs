//! `WITH`: a named query is bound once, and computed once unless it has one reader or is only a scan.

use sqlparser::ast::{self, CteAsMaterialized, Ident};

use super::binder::{Binder, Bound};
use super::location::{Locate, refuse};
use super::named_query::{Body, NamedQuery};
use super::scope::Field;
use super::syntax::alias_columns;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{Plan, SharedPlan};

impl Binder<'_> {
    pub fn define_queries(&mut self, with: &ast::With) -> Result<()> {
        let first = self.named_queries.len();
        for ast::Cte { alias, query, from, materialized, closing_paren_token: _ } in &with.cte_tables {
            let name = &alias.name;
            refuse([(from.is_some(), "WITH … FROM")]).near(name)?;
            if self.named_queries[first..].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&name.value)) {
                return Err(Error::invalid(format!("WITH defines {name} twice")).near(name));
            }
            let known = self.named_queries.len();
            self.named_queries.extend(with.recursive.then(|| NamedQuery { name: name.value.clone(), body: None }));
            let names = alias_columns(alias)?;
            let bound =
                if with.recursive { self.recursive_query(&name.value, &names, query) } else { self.query(query) };
            let bound = bound.and_then(|bound| bound.renamed(&names)).near(name)?;
            self.named_queries.truncate(known);
            let is_copied = !bound.plan.free_columns().is_empty()
                || materialized
                    .as_ref()
                    .map_or_else(|| is_scan(&bound.plan), |how| *how == CteAsMaterialized::NotMaterialized);
            self.name_query(&name.value, bound, is_copied);
        }
        Ok(())
    }

    pub fn name_query(&mut self, name: &str, Bound { plan, fields }: Bound, is_copied: bool) {
        let body = Body { plan: SharedPlan::new(plan), fields, is_copied };
        self.named_queries.push(NamedQuery { name: name.into(), body: Some(body) });
    }

    pub fn named_query(&mut self, name: &Ident) -> Result<Option<Bound>> {
        let Some(named) = self.named_queries.iter().rfind(|named| named.name.eq_ignore_ascii_case(&name.value)) else {
            return Ok(None);
        };
        let body = named.body.as_ref().ok_or_else(|| {
            Error::invalid(format!("{name} can read itself only after the last UNION of its definition")).near(name)
        })?;
        let plan = if body.is_copied {
            body.plan.copy(&mut self.names)
        } else {
            let columns = body.fields.iter().map(|field| self.names.fresh(&field.name)).zip(0..).collect();
            Plan::Shared { plan: body.plan.clone(), columns }
        };
        let columns = body.fields.iter().zip(plan.columns());
        let fields: Vec<_> = columns
            .map(|(field, (id, data_type))| Field { expr: Expr::Column(id, data_type), ..field.clone() })
            .collect();
        self.spend(nodes(&plan) * fields.len())?;
        Ok(Some(Bound { plan, fields }))
    }
}

fn nodes(plan: &Plan) -> usize {
    1 + plan.inputs().into_iter().map(nodes).sum::<usize>()
}

/// Whether reading it again costs no more than reading a copy of its rows would.
fn is_scan(plan: &Plan) -> bool {
    match plan {
        Plan::Project { input, exprs } => exprs.iter().all(|item| matches!(item.1, Expr::Column(..))) && is_scan(input),
        Plan::Values { .. } => plan.is_repeatable(),
        _ => matches!(plan, Plan::Scan { .. } | Plan::Shared { .. }),
    }
}
