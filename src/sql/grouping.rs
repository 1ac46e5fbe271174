//! `GROUP BY`, with its grouping sets.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, GroupByExpr};
use sqlparser::tokenizer::Location;

use super::binder::{Binder, Clause, Frame};
use super::deferred::{Deferred, lift};
use super::identifier::quoted;
use super::location::{Locate, refuse};
use super::scope::Field;
use super::{limits, order, syntax};
use crate::aggregate::AggregateCall;
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr};
use crate::plan::{self, ColumnId, JoinKind, Plan, bigint, columns_of};

type Aggregates = Vec<(ColumnId, AggregateCall)>;
type Sets = Vec<Vec<usize>>;

/// The default makes one group of all rows.
#[derive(Default)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    /// Each set's keys, by position. With fewer than two sets, all keys make up the one.
    sets: Sets,
}

impl Grouping {
    pub fn by(keys: Vec<Expr>) -> Self {
        Self { keys, sets: vec![] }
    }
}

const GROUP_BY: Clause = Clause { unnest: true, ..Clause::plain("GROUP BY") };

impl Binder<'_> {
    pub fn group_by(&mut self, written: &GroupByExpr, items: &[Field]) -> Result<Option<Grouping>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = written;
        refuse([(!modifiers.is_empty(), "GROUP BY … WITH")])?;
        let mut keys = Vec::new();
        let GroupByExpr::Expressions(terms, _) = written else {
            let frame = self.frame();
            let is_computed =
                |id| frame.is_aggregate(id) || matches!(frame.pending.get(id), Some(Deferred::Window { .. }));
            for Field { expr, .. } in items.iter().filter(|item| !item.expr.is_constant()) {
                if !frame.pending.reach(columns_of([expr])).into_iter().any(is_computed) && !keys.contains(expr) {
                    keys.push(expr.clone());
                }
            }
            return Ok((!keys.is_empty()).then_some(Grouping::by(keys)));
        };
        let mut sets = vec![vec![]];
        for term in terms {
            let choices = self.in_clause(GROUP_BY, |binder| binder.sets_of(term, items, &mut keys))?;
            limits::check(sets.len() * choices.len(), limits::GROUPING_SETS, "grouping sets")?;
            sets = sets.iter().flat_map(|set: &Vec<_>| choices.iter().map(|more| [&set[..], more].concat())).collect();
        }
        Ok((!terms.is_empty()).then_some(Grouping { keys, sets }))
    }

    fn sets_of(&mut self, term: &ast::Expr, items: &[Field], keys: &mut Vec<Expr>) -> Result<Sets> {
        let mut lists = |binder: &mut Self, lists: &[Vec<ast::Expr>]| -> Result<Sets> {
            lists.iter().map(|list| list.iter().map(|key| binder.key(key, items, keys)).collect()).collect()
        };
        Ok(match term {
            ast::Expr::GroupingSets(sets) => {
                let mut all = Vec::new();
                for set in sets {
                    all.extend(self.sets_of(&nested_sets(set)?, items, keys)?);
                    limits::check(all.len(), limits::GROUPING_SETS, "grouping sets")?;
                }
                all
            }
            ast::Expr::Rollup(parts) => {
                let parts = lists(self, parts)?;
                (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect()
            }
            ast::Expr::Cube(parts) => {
                limits::check(1 << parts.len().min(31), limits::GROUPING_SETS, "grouping sets")?;
                let both = |sets: Sets, part: &Vec<_>| {
                    sets.into_iter().flat_map(|set| [[&set[..], part].concat(), set]).collect()
                };
                lists(self, parts)?.iter().fold(vec![vec![]], both)
            }
            ast::Expr::Tuple(list) => lists(self, std::slice::from_ref(list))?,
            key => vec![vec![self.key(key, items, keys)?]],
        })
    }

    /// Adds a key unless it is known, and gives its position.
    fn key(&mut self, written: &ast::Expr, items: &[Field], keys: &mut Vec<Expr>) -> Result<usize> {
        let key = order::ordinal(written, items)?.map_or_else(|| self.expr(written), |item| Ok(item.expr.clone()))?;
        self.frame().check_allowed(&key).near(written)?;
        // See `partial_keys`.
        let stands_for_key = |(_, deferred): &(ColumnId, &Deferred)| {
            key.is_constant() && matches!(deferred, Deferred::Value(value) if *value == key)
        };
        let column = self.frame().pending.iter().find(stands_for_key).map(|(id, _)| Expr::Column(id, key.data_type()));
        let key = column.unwrap_or(key);
        Ok(keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        }))
    }

    /// Groups `input`, and makes the expressions `above`, and whatever is still pending, read the groups.
    pub fn group(
        &mut self,
        input: Plan,
        grouping: Grouping,
        frame: &mut Frame,
        mut above: Vec<&mut Expr>,
    ) -> Result<Plan> {
        let Grouping { keys, mut sets } = grouping;
        let mut aggregates = std::mem::take(&mut frame.aggregates);
        // A collated text is grouped by its key, and spelled as in the group's first row.
        let mut spellings = Vec::new();
        for (at, text) in keys.iter().enumerate().filter(|(_, key)| expr::collation_of(key).is_some()) {
            let text = expr::unmarked(text.clone());
            let first = self.names.holding(&text);
            aggregates.push((first, crate::aggregate::call("first", vec![text.clone()])?));
            spellings.push((at, first, (self.names.like(first), text)));
        }
        let input = frame
            .pending
            .supply(input, columns_of(keys.iter().chain(aggregates.iter().flat_map(|call| call.1.exprs()))));
        let gone = input.id_set();
        let keys: Vec<_> = keys.into_iter().map(expr::own_key).map(|key| (self.names.holding(&key), key)).collect();
        let known: Vec<_> = keys.iter().chain(spellings.iter().map(|spelling| &spelling.2)).cloned().collect();

        let mut stray = None;
        let mut regroup = |expr: &mut Expr| {
            lift(expr, &known);
            expr.for_each_column(&mut |id| stray = stray.or(gone.contains(&id).then_some(id)));
        };
        above.iter_mut().for_each(|expr| regroup(expr));
        frame.pending.for_each_expr(&mut regroup);
        if let Some(id) = stray {
            let field = frame.fields.iter().find(|field| matches!(field.expr, Expr::Column(own, _) if own == id));
            let name = quoted(field.map_or(self.names.of(id), |field| &field.name));
            return Err(Error::invalid(format!("the column {name} is neither in GROUP BY nor inside an aggregate"))
                .with_hint(format!("add it to GROUP BY, write GROUP BY ALL, or take any_value({name})"))
                .near(frame.uses.get(&id).copied().unwrap_or(Location::empty())));
        }

        let (plan, set) = if sets.len() < 2 {
            sets = vec![(0..keys.len()).collect()];
            (Plan::Aggregate { input: Box::new(input), keys: keys.clone(), aggregates }, bigint(0))
        } else {
            self.group_by_sets(input, &keys, &sets, aggregates)?
        };
        let mask = |(id, args, place): &(ColumnId, Vec<Expr>, Location)| {
            let at = args
                .iter()
                .map(|arg| keys.iter().position(|key| key.1 == expr::own_key(arg.clone())))
                .collect::<Option<Vec<_>>>();
            let at =
                at.ok_or_else(|| Error::invalid("the arguments of grouping must be keys of GROUP BY").near(place))?;
            let bits =
                |set: &Vec<usize>| bigint(at.iter().fold(0, |bits, key| bits << 1 | i128::from(!set.contains(key))));
            let masks = expr::call("list_value", sets.iter().map(bits).collect())?;
            Ok((*id, expr::call("list_extract", vec![masks, expr::call("+", vec![set.clone(), bigint(1)])?])?))
        };
        // Where a grouping set leaves the key out, the text is NULL too.
        let spelled = spellings.into_iter().map(|(at, first, (id, _))| {
            let has_key = plan::not(plan::is_null(Expr::Column(keys[at].0, TEXT)));
            Ok((id, plan::only_if(has_key, Expr::Column(first, TEXT))))
        });
        Ok(plan.extend(frame.groupings.iter().map(mask).chain(spelled).collect::<Result<_>>()?))
    }

    /// Repeats each row for each set, and groups once. Also gives the number of a group's set.
    fn group_by_sets(
        &mut self,
        input: Plan,
        keys: &[(ColumnId, Expr)],
        sets: &Sets,
        mut aggregates: Aggregates,
    ) -> Result<(Plan, Expr)> {
        let read = columns_of(aggregates.iter().flat_map(|call| call.1.exprs()));
        let passed: Vec<_> =
            input.columns().into_iter().filter(|column| read.contains(&column.0)).map(plan::pass).collect();
        let projection = |(number, set): (usize, &Vec<usize>)| {
            let key = |(at, (_, key)): (usize, &(ColumnId, Expr))| {
                if set.contains(&at) { key.clone() } else { plan::null(key.data_type()) }
            };
            keys.iter()
                .enumerate()
                .map(key)
                .chain([bigint(number as i128)])
                .chain(passed.iter().map(|item| item.1.clone()))
                .collect()
        };
        let projections: Vec<Vec<_>> = sets.iter().enumerate().map(projection).collect();
        let set_id = self.names.fresh("grouping set");
        let outputs = keys.iter().map(|key| key.0).chain([set_id]);
        let originals: Vec<_> = outputs.clone().chain(passed.iter().map(|item| item.0)).collect();
        let columns: Vec<_> = originals
            .iter()
            .zip(&projections[0])
            .map(|(id, value)| (self.names.like(*id), value.data_type()))
            .collect();
        let renamed: HashMap<_, _> = originals.into_iter().zip(columns.iter().map(|column| column.0)).collect();
        aggregates.iter_mut().flat_map(|call| call.1.exprs_mut()).for_each(|expr| plan::rename(expr, &renamed));
        let keys = outputs.zip(&columns).map(|(id, column)| (id, plan::pass(column.clone()).1)).collect();
        let input = Box::new(Plan::Expand { input: Box::new(input), columns, projections });
        let set = Expr::Column(set_id, DataType::Int64);

        let totals = sets.iter().enumerate().filter(|(_, set)| set.is_empty());
        let rows: Vec<_> = totals.map(|(number, _)| vec![bigint(number as i128)]).collect();
        if rows.is_empty() {
            return Ok((Plan::Aggregate { input, keys, aggregates }, set));
        }
        // A set with no keys has its row even if the input has none. The full join makes sure of that.
        let mut results = Vec::new();
        for (id, call) in &mut aggregates {
            let padded = self.names.like(*id);
            results.push((
                std::mem::replace(id, padded),
                plan::or_of_no_rows(Expr::Column(padded, call.data_type.clone()), call)?,
            ));
        }
        let total_id = self.names.like(set_id);
        let total = Expr::Column(total_id, DataType::Int64);
        let same = expr::compare(Comparison::Equal, set.clone(), total.clone())?;
        let totals = Plan::Values { columns: vec![(total_id, DataType::Int64)], rows };
        let plan = Plan::Aggregate { input, keys, aggregates }.join(totals, JoinKind::Full, vec![same]);
        Ok((plan.extend(results), Expr::Coalesce(vec![set, total])))
    }
}

/// The keys under `ROLLUP`, `CUBE` or `GROUPING SETS`. An item that is one of them is NULL in some
/// groups, so even a constant one has to be a column.
pub fn partial_keys(written: &GroupByExpr) -> Result<Vec<ast::Expr>> {
    fn keys_of(term: &ast::Expr) -> Result<Vec<ast::Expr>> {
        Ok(match term {
            ast::Expr::Rollup(parts) | ast::Expr::Cube(parts) => parts.concat(),
            ast::Expr::GroupingSets(sets) => {
                sets.iter().map(|set| keys_of(&nested_sets(set)?)).collect::<Result<Vec<_>>>()?.concat()
            }
            ast::Expr::Tuple(keys) => keys.clone(),
            _ => Vec::new(),
        })
    }
    let GroupByExpr::Expressions(terms, _) = written else { return Ok(Vec::new()) };
    Ok(terms.iter().map(keys_of).collect::<Result<Vec<_>>>()?.concat())
}

/// One item of `GROUPING SETS`. The parser takes a `ROLLUP` or a `CUBE` there for a call.
fn nested_sets(set: &[ast::Expr]) -> Result<ast::Expr> {
    let [ast::Expr::Function(call)] = set else { return Ok(ast::Expr::Tuple(set.to_vec())) };
    let kind = match syntax::name_of(call)?.as_str() {
        "rollup" => ast::Expr::Rollup,
        "cube" => ast::Expr::Cube,
        _ => return Ok(set[0].clone()),
    };
    let part = |part: &ast::Expr| if let ast::Expr::Tuple(keys) = part { keys.clone() } else { vec![part.clone()] };
    Ok(kind(syntax::plain_arguments(call)?.into_iter().map(part).collect()))
}
