//! `SELECT`: binds its clauses, and then stacks their nodes in the order that SQL gives them.

use sqlparser::ast::{self, Distinct};

use super::binder::{Binder, Bound, Clause, Frame};
use super::deferred::{Deferred, lift};
use super::grouping::Grouping;
use super::location::{Locate, refuse};
use super::order::OrderClauses;
use super::scope::{Field, position_of};
use super::transform::script_of;
use super::{collate, grouping};
use crate::aggregate;
use crate::error::Result;
use crate::expr::{self, Comparison, Expr};
use crate::plan::{self, ColumnId, Plan, columns_of};

/// A `SELECT`'s expressions, over the columns of its `FROM` and of what its frame has set aside.
#[derive(Default)]
struct Clauses {
    items: Vec<Field>,
    filter: Option<Expr>,
    grouping: Option<Grouping>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    is_distinct: bool,
    distinct_on: Vec<Expr>,
    order_clauses: OrderClauses,
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>) -> Result<Bound> {
        check_supported(select).near(select.select_token.0.span.start)?;
        let mut tables = self.tables(&select.from)?;
        if let Some(sample) = &select.prewhere {
            tables = self.sample(tables, sample)?;
        }
        let Bound { plan, fields } = tables;
        let (clauses, frame) =
            self.in_frame(fields, Clause::full("SELECT"), |binder| binder.clauses(select, order_by))?;
        let rows = self.stack(plan, clauses, frame)?;
        let Some(script) = script_of(select) else { return Ok(rows) };
        // The order and the partitions that the query asks for are those of the script's output.
        let Bound { plan, fields } = self.transform(script, rows).near(&script.name)?;
        let (order_clauses, frame) =
            self.in_frame(fields.clone(), Clause::plain("the order of a TRANSFORM"), |binder| {
                binder.order_clauses(select, order_by, &fields)
            })?;
        self.stack(plan, Clauses { items: fields, order_clauses, ..Clauses::default() }, frame)
    }

    /// `ORDER BY` after a body that is no `SELECT`.
    pub fn order_rows(&mut self, rows: Bound, order_by: &ast::OrderBy) -> Result<Bound> {
        let Bound { plan, fields } = rows.collated();
        let (order_clauses, frame) = self.in_frame(fields.clone(), Clause::plain("this ORDER BY"), |binder| {
            Ok(OrderClauses::Total(binder.order_by(&without_tables(order_by, &fields), &fields)?))
        })?;
        self.stack(plan, Clauses { items: fields, order_clauses, ..Clauses::default() }, frame)
    }

    fn clauses(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>) -> Result<Clauses> {
        self.frame().windows.clone_from(&select.named_window);
        self.frame().partial_keys = grouping::partial_keys(&select.group_by)?;
        let has_script = script_of(select).is_some();
        let items = self.items(&select.projection[usize::from(has_script)..])?;
        let filter = self.predicate(select.selection.as_ref(), Clause::plain("WHERE"))?;
        let mut grouping = self.group_by(&select.group_by, &items)?;
        if grouping.is_some() || select.having.is_some() || !self.frame().aggregates.is_empty() {
            self.frame().grouped = Some(columns_of(&grouping.get_or_insert_default().keys));
        }
        let having = self.predicate(select.having.as_ref(), Clause { aggregates: true, ..Clause::plain("HAVING") })?;
        let qualify = self.predicate(select.qualify.as_ref(), Clause { unnest: false, ..Clause::full("QUALIFY") })?;
        let order_clauses = if has_script { OrderClauses::None } else { self.order_clauses(select, order_by, &items)? };
        let distinct_on = match &select.distinct {
            Some(Distinct::On(keys)) => {
                let expand = |key| self.for_each_expansion(|binder| binder.item_or_expr(key, &items));
                keys.iter().map(expand).collect::<Result<Vec<_>>>()?.into_iter().flatten().map(|key| key.1).collect()
            }
            _ => Vec::new(),
        };
        if !self.frame().aggregates.is_empty() || !self.frame().groupings.is_empty() {
            grouping.get_or_insert_default();
        }
        let (is_distinct, distinct_on) =
            collate::distinct(select.distinct == Some(Distinct::Distinct), distinct_on, &items);
        Ok(Clauses { items, filter, grouping, having, qualify, is_distinct, distinct_on, order_clauses })
    }

    fn predicate(&mut self, written: Option<&ast::Expr>, clause: Clause) -> Result<Option<Expr>> {
        let Some(written) = written else { return Ok(None) };
        let parts = self.in_clause(clause, |binder| binder.for_each_expansion(|binder| binder.condition(written)))?;
        let mut parts: Vec<_> = parts.into_iter().map(|(_, part)| part).collect();
        Ok(if parts.len() == 1 { parts.pop() } else { Some(Expr::And(parts)) })
    }

    fn stack(&mut self, mut plan: Plan, clauses: Clauses, mut frame: Frame) -> Result<Bound> {
        let Clauses {
            mut items,
            filter,
            grouping,
            mut having,
            mut qualify,
            is_distinct,
            mut distinct_on,
            mut order_clauses,
        } = clauses;
        plan = frame.pending.filter(plan, filter);
        if let Some(grouping) = grouping {
            let above = items.iter_mut().map(|item| &mut item.expr).chain(&mut having).chain(&mut qualify);
            let above = above.chain(&mut distinct_on).chain(order_clauses.exprs_mut());
            plan = self.group(plan, grouping, &mut frame, above.collect())?;
        }
        plan = frame.pending.filter(plan, having);
        // Every window sees the rows that QUALIFY will drop.
        let windows = frame.pending.iter().filter(|(_, deferred)| matches!(deferred, Deferred::Window { .. }));
        plan = frame.pending.supply(plan, windows.map(|(id, _)| id).collect());
        plan = frame.pending.filter(plan, qualify);
        let keys = order_clauses.exprs_mut().into_iter().map(|key| &*key);
        plan =
            frame.pending.supply(plan, columns_of(items.iter().map(|item| &item.expr).chain(&distinct_on).chain(keys)));
        if !distinct_on.is_empty() {
            let number;
            (plan, number) = plan.numbered(distinct_on, order_clauses.sort_keys(), &mut self.names);
            plan = plan.filter(vec![expr::compare(Comparison::Equal, number, plan::bigint(1))?]);
        }
        if is_distinct {
            plan = self.distinct(plan, &mut items, &mut order_clauses)?;
        } else if !matches!(order_clauses, OrderClauses::None) {
            plan = self.compute_items(plan, &mut items, &mut order_clauses);
        }
        Ok(self.project(order_clauses.apply(plan)?, items))
    }

    /// Computes the items before the shuffle, with any other column that its keys read.
    fn compute_items(&mut self, input: Plan, items: &mut Vec<Field>, order_clauses: &mut OrderClauses) -> Plan {
        let available = input.columns();
        let Bound { plan, fields } = self.project(input, items.clone());
        let computed = fields.iter().zip(&*items).filter(|(_, item)| !matches!(item.expr, Expr::Column(..)));
        let computed: Vec<_> = computed.map(|(field, item)| (field.column().0, item.expr.clone())).collect();
        order_clauses.exprs_mut().into_iter().for_each(|key| lift(key, &computed));
        *items = fields;
        let missing = &columns_of(order_clauses.exprs_mut().into_iter().map(|key| &*key)) - &plan.id_set();
        let mut missing = available.into_iter().filter(|column| missing.contains(&column.0)).map(plan::pass).peekable();
        match plan {
            Plan::Project { input, exprs } if missing.peek().is_some() => {
                input.project(exprs.into_iter().chain(missing).collect())
            }
            plan => plan,
        }
    }

    /// A sort key that is no function of the items takes its value from the first of the equal rows.
    fn distinct(&mut self, input: Plan, items: &mut [Field], order_clauses: &mut OrderClauses) -> Result<Plan> {
        let mut keys: Vec<(ColumnId, Expr)> = Vec::new();
        for item in items {
            let known = keys.iter().find(|key| key.1 == item.expr).map(|key| key.0);
            let id = known.unwrap_or_else(|| self.names.fresh(&item.name));
            let column = Expr::Column(id, item.expr.data_type());
            let value = std::mem::replace(&mut item.expr, column);
            keys.extend(known.is_none().then_some((id, value)));
        }
        let (own, mut aggregates) = (input.id_set(), Vec::new());
        for key in order_clauses.exprs_mut() {
            let original = key.clone();
            lift(key, &keys);
            if !columns_of([&*key]).is_disjoint(&own) {
                *key = Expr::Column(self.names.holding(&original), original.data_type());
                aggregates.extend(columns_of([&*key]).into_iter().zip([aggregate::call("first", vec![original])?]));
            }
        }
        Ok(Plan::Aggregate { input: Box::new(input), keys, aggregates })
    }
}

fn check_supported(select: &ast::Select) -> Result<()> {
    // Naming every field makes a new one a compile error, so that none is ever ignored.
    let ast::Select {
        select_modifiers,
        top,
        exclude,
        into,
        lateral_views,
        prewhere: _,
        connect_by,
        value_table_mode,
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        top_before_distinct: _,
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        cluster_by: _,
        distribute_by: _,
        sort_by: _,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        flavor: _,
    } = select;
    refuse([
        (select_modifiers.is_some(), "a modifier of SELECT"),
        (top.is_some(), "SELECT TOP"),
        (exclude.is_some(), "EXCLUDE without *"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (value_table_mode.is_some(), "SELECT AS"),
    ])
}

/// After a `UNION` the tables have gone, so the key `t.a` means the result's column `a`.
fn without_tables(order_by: &ast::OrderBy, fields: &[Field]) -> ast::OrderBy {
    let mut order_by = order_by.clone();
    if let ast::OrderByKind::Expressions(keys) = &mut order_by.kind {
        for key in keys {
            if let ast::Expr::CompoundIdentifier(path) = &key.expr
                && let [table, name] = &path[..]
                && position_of(fields, &table.value).is_none()
            {
                key.expr = ast::Expr::Identifier(name.clone());
            }
        }
    }
    order_by
}
