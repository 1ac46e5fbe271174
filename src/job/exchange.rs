//! Compiles the nodes that shuffle: sorts, distributions, groupings and windows.

use arrow::datatypes::DataType;

use super::compile::{Compiler, passed, typed, volume};
use super::explain::counted;
use super::ordered::Candidate;
use super::partition::Choice;
use super::requirement::{Demand, Requirement, ascending, fuse};
use super::rows::{Ids, Rows, ids_of};
use super::{Action, Exchange, Grouping, Input, Partition, Pipeline, Reduce, Windowing, Work};
use crate::aggregate::AggregateCall;
use crate::data::{Order, PartitionerKind, Value};
use crate::error::{Error, Result};
use crate::expr::{Expr, SortKey};
use crate::plan::{ColumnId, Plan, by_position};
use crate::shuffle::sizing::Volume;

/// A shuffle before its partitioner is chosen.
struct Draft<'a> {
    input: &'a Plan,
    /// What the map emits. The requirement reads these by their ids, and its keys are plain columns.
    map: Vec<(ColumnId, Expr)>,
    types: Vec<DataType>,
    reduce: Reduce,
    /// The leading keys on which rows that tie must reach the reducer together.
    group_keys: usize,
    /// The leading keys that the query itself asked for.
    asked_keys: usize,
    /// What the reducer emits.
    columns: Vec<(ColumnId, DataType)>,
    /// The output's size, which decides the reducers if the settings do not.
    output: Volume,
    combine: Vec<String>,
    reduce_text: Option<String>,
}

fn column((id, expr): &(ColumnId, Expr)) -> Expr {
    Expr::Column(*id, expr.data_type())
}

impl Compiler<'_> {
    /// `ORDER BY`, `DISTRIBUTE BY` or `SORT BY`.
    pub fn arrange(&mut self, input: &Plan, mut requirement: Requirement, wanted: &Ids) -> Result<Rows> {
        if let Some(fused) = fuse(input, &requirement).filter(|_| !requirement.has_whole_reducers) {
            if !fused.needs_part {
                return self.rows(input, wanted, Demand::Fused(&fused));
            }
            return self.sort_after_grouping(input, &fused, &requirement.keys, wanted);
        }
        let mut map = passed(input.columns().into_iter().filter(|column| wanted.contains(&column.0)));
        for key in &mut requirement.keys {
            let at = self.hold(&mut map, &key.expr);
            key.expr = column(&map[at]);
        }
        let columns = typed(&map);
        // What only places a row is mapped, and not shuffled.
        let placing = ids_of(requirement.args());
        for (_, expr) in passed(input.columns().into_iter().filter(|column| placing.contains(&column.0))) {
            self.hold(&mut map, &expr);
        }
        let draft = Draft {
            input,
            map,
            types: columns.iter().map(|column| column.1.clone()).collect(),
            reduce: Reduce::Identity,
            group_keys: requirement.keys.len(),
            asked_keys: requirement.keys.len(),
            columns,
            output: volume(input),
            combine: Vec::new(),
            reduce_text: None,
        };
        self.shuffle(draft, &requirement)
    }

    /// A distribution by group keys whose `SORT BY` reads aggregates: each reducer sorts its results.
    fn sort_after_grouping(
        &mut self,
        input: &Plan,
        fused: &Requirement,
        keys: &[SortKey],
        wanted: &Ids,
    ) -> Result<Rows> {
        let mut exprs = passed(input.columns().into_iter().filter(|column| wanted.contains(&column.0)));
        let positions: Vec<_> = keys.iter().map(|key| self.hold(&mut exprs, &key.expr)).collect();
        let rows = self.select(input, &exprs, Demand::Fused(fused))?;
        let part = rows.part.and_then(|id| rows.position(id)).map(|at| (at, Order::default()));
        let sort = part.into_iter().chain(positions.iter().zip(keys).map(|(&at, key)| (at, key.order))).collect();
        let text = self.keys_sql(keys);
        let mut rows = self.resort(rows, sort, volume(input), text);
        rows.part = rows.part.filter(|_| fused.is_last && self.shape.folder);
        if let Some(ending) = self.ending.filter(|_| fused.is_last) {
            self.end_with(&mut rows, ending, keys.iter().zip(positions));
        }
        Ok(rows)
    }

    pub fn group(&mut self, plan: &Plan, demand: Demand) -> Result<Rows> {
        let Plan::Aggregate { input, keys, aggregates } = plan else { unreachable!("called on an aggregate") };
        let calls: Vec<_> = aggregates.iter().map(|(_, call)| call.clone()).collect();
        let key_types = keys.iter().map(|(_, key)| key.data_type()).collect();
        let grouping = Grouping::new(key_types, calls.clone(), self.settings.combiner)?;
        let mut map = keys.clone();
        for expr in grouping.inputs() {
            map.push((self.names.fresh(self.sql(&expr)), expr));
        }
        let mut requirement = match demand {
            Demand::Fused(requirement) => requirement.clone(),
            _ => Requirement::hashing(keys.iter().map(column).collect(), Vec::new(), demand),
        };
        let asked_keys = requirement.keys.len();
        for key in keys.iter().map(column) {
            if !requirement.keys.iter().any(|asked| asked.expr == key) {
                requirement.keys.push(ascending(key));
            }
        }
        let asked_keys = if asked_keys == 0 { requirement.keys.len() } else { asked_keys };
        requirement.keys.extend(grouping.ranked_input().map(|at| ascending(column(&map[at]))));
        let keys_sql = self.sql_list(&keys.iter().map(column).collect::<Vec<_>>());
        let calls_sql = calls.iter().map(|call| self.call_sql(call)).collect::<Vec<_>>().join(", ");
        let draft = Draft {
            input,
            map,
            types: grouping.shuffled_types(),
            group_keys: requirement.keys.len(),
            asked_keys,
            columns: plan.columns(),
            output: volume(plan),
            combine: self.combiner_lines(&grouping, &calls_sql),
            reduce_text: Some(match (keys.is_empty(), calls.is_empty()) {
                (true, _) => format!("{calls_sql} of all rows"),
                (false, true) => format!("one row for each {keys_sql}"),
                (false, false) => format!("{calls_sql} for each {keys_sql}"),
            }),
            reduce: Reduce::Group(grouping),
        };
        self.shuffle(draft, &requirement)
    }

    fn call_sql(&self, call: &AggregateCall) -> String {
        call.to_sql(&|expr| self.sql(expr))
    }

    fn combiner_lines(&self, grouping: &Grouping, calls_sql: &str) -> Vec<String> {
        let obstacle = |call| Some(format!("no combiner: {} {}", self.call_sql(call), Grouping::obstacle(call)?));
        match grouping.calls.iter().filter_map(obstacle).collect::<Vec<_>>() {
            _ if grouping.has_combiner() && calls_sql.is_empty() => vec!["combiner drops repeated keys".into()],
            _ if grouping.has_combiner() => vec![format!("combiner for {calls_sql}")],
            obstacles if obstacles.is_empty() => vec!["no combiner: the setting combiner is false".into()],
            obstacles => obstacles,
        }
    }

    pub fn window(&mut self, plan: &Plan, wanted: &Ids, demand: Demand) -> Result<Rows> {
        let Plan::Window { input, partition_by, order_by, calls, keep } = plan else {
            unreachable!("called on a window")
        };
        let read = wanted | &ids_of(calls.iter().flat_map(|(_, call)| call.exprs()));
        let mut map = passed(input.columns().into_iter().filter(|column| read.contains(&column.0)));
        let partitions: Vec<_> = partition_by.iter().map(|key| self.hold(&mut map, key)).collect();
        let order: Vec<_> = order_by.iter().map(|key| (self.hold(&mut map, &key.expr), key.order)).collect();
        let (ids, types): (Vec<_>, Vec<_>) = typed(&map).into_iter().unzip();
        let mut positioned: Vec<_> = calls.iter().map(|(_, call)| call.clone()).collect();
        for expr in positioned.iter_mut().flat_map(|call| call.exprs_mut()) {
            *expr = by_position(expr, &ids)?;
        }

        let hashed: Vec<_> = partitions.iter().map(|&at| column(&map[at])).collect();
        let ordered = order.iter().map(|&(at, order)| SortKey { expr: column(&map[at]), order });
        let keys: Vec<_> = hashed.iter().cloned().map(ascending).chain(ordered).collect();
        let keep = keep.filter(|_| self.settings.combiner);
        let names = calls.iter().map(|(id, _)| self.names.of(*id)).collect::<Vec<_>>().join(", ");
        let windowing =
            Windowing { types: types.clone(), partition_by: partitions, order_by: order, calls: positioned, keep };
        let draft =
            Draft {
                input,
                columns: typed(&map)
                    .into_iter()
                    .chain(calls.iter().map(|(id, call)| (*id, call.data_type.clone())))
                    .collect(),
                map,
                types,
                group_keys: if hashed.is_empty() { keys.len() } else { hashed.len() },
                asked_keys: keys.len(),
                output: volume(input),
                combine: Vec::from_iter(keep.map(|keep| {
                    format!("combiner keeps each partition's first {}", counted(keep.rows as usize, "row"))
                })),
                reduce_text: Some(format!("window: {names}")),
                reduce: Reduce::Window { windowing, has_combiner: keep.is_some() },
            };
        self.shuffle(draft, &Requirement::hashing(hashed, keys, demand))
    }

    /// The rows of `map`, with each group's together in one task, and in order. The keys are positions in `map`.
    pub fn whole_groups(
        &mut self,
        input: &Plan,
        map: Vec<(ColumnId, Expr)>,
        keys: &[usize],
        order_by: &[(usize, Order)],
    ) -> Result<Rows> {
        let hashed: Vec<_> = keys.iter().map(|&at| column(&map[at])).collect();
        let ordered = order_by.iter().map(|&(at, order)| SortKey { expr: column(&map[at]), order });
        let sort: Vec<_> = hashed.iter().cloned().map(ascending).chain(ordered).collect();
        let draft = Draft {
            input,
            columns: typed(&map),
            types: map.iter().map(|item| item.1.data_type()).collect(),
            map,
            reduce: Reduce::WholeGroups,
            group_keys: keys.len(),
            asked_keys: sort.len(),
            output: volume(input),
            combine: Vec::new(),
            reduce_text: None,
        };
        self.shuffle(draft, &Requirement::hashing(hashed, sort, Demand::Inner))
    }

    /// Chooses the partitioner, and adds the stage.
    fn shuffle(&mut self, draft: Draft, requirement: &Requirement) -> Result<Rows> {
        let ids: Vec<_> = draft.map.iter().map(|column| column.0).collect();
        let position = |expr: &Expr| match by_position(expr, &ids)? {
            Expr::Column(at, _) => Ok(at),
            _ => Err(Error::internal("a shuffle's key is not a column")),
        };
        let keys =
            requirement.keys.iter().map(|key| Ok((position(&key.expr)?, key.order))).collect::<Result<Vec<_>>>()?;
        let asked = &requirement.keys[..draft.asked_keys];
        let Choice { partition, reducers, kind, text } = self.partition(requirement, asked, &ids, draft.output)?;

        let Draft { input, map, mut types, reduce, mut columns, .. } = draft;
        let emits_part = reducers > 1 && (requirement.needs_part || requirement.is_last && self.shape.folder);
        let (mut sort, mut range_keys) = (keys.clone(), draft.group_keys);
        match partition {
            Partition::Hash(_) if matches!(reduce, Reduce::Group(_)) => sort.clear(),
            Partition::Range { split_ties: false } if emits_part => range_keys = draft.asked_keys,
            Partition::Numbered { .. } => {
                sort.insert(0, (types.len(), Order::default()));
                types.push(DataType::Int32);
                range_keys += 1;
            }
            _ => {}
        }
        let mut phases: Vec<_> = draft.combine.into_iter().map(|line| ("combine".to_string(), line)).collect();
        phases.push(("partition".into(), text));
        let is_sorted = !sort.is_empty() && !keys.is_empty();
        phases.push(("sort".into(), if is_sorted { self.keys_sql(&requirement.keys) } else { "none".into() }));
        phases.push(("reduce".into(), draft.reduce_text.clone().unwrap_or_else(|| "pass the rows on".into())));

        let mut pipeline = self.select(input, &map, Demand::Inner)?.pipeline;
        let (emitted, reduce_text) =
            (columns.iter().map(|column| column.1.clone()).collect(), draft.reduce_text.as_deref());
        let candidate =
            Candidate { requirement, keys: &keys, reduce: &reduce, reduce_text, output: draft.output, types: emitted };
        if self.reduce_in_place(&mut pipeline, candidate)? {
            let mut rows = Rows { pipeline, ..Rows::new(Input::Union(Vec::new()), columns) };
            if requirement.is_last && (requirement.is_explicit || self.shape.folder) {
                // The parts are shares of the tasks, and so ranges of the first key.
                let ending = (PartitionerKind::Range, if self.shape.folder { reducers } else { 1 });
                self.end_with(&mut rows, ending, asked.iter().zip(keys.iter().map(|key| key.0)));
            }
            return Ok(rows);
        }
        let mut expected = volume(input);
        let row_bytes: usize = types.iter().map(|data_type| data_type.primitive_width().unwrap_or(16)).sum();
        expected.bytes = expected.bytes.max(expected.rows.saturating_mul(row_bytes));
        let mut exchange = Exchange {
            map: pipeline,
            sample: None,
            expected,
            types,
            partition,
            reducers,
            sort,
            range_keys,
            reduce,
            emits_part,
            has_whole_reducers: requirement.has_whole_reducers,
            share: None,
        };
        exchange.sample = self.sample(input, map, &exchange)?;

        let part = emits_part.then(|| self.names.fresh("reducer"));
        columns.extend(part.map(|id| (id, DataType::Int32)));
        let id = self.add_stage(Work::Shuffle(Box::new(exchange)), kind, phases);
        let mut rows = Rows { part, ..Rows::new(Input::Stage(id), columns) };
        if requirement.is_last {
            let width = rows.ids.len() - usize::from(emits_part);
            let hashed = requirement.args().iter().map(|arg| rows.ids[..width].get(position(arg).ok()?).copied());
            rows.hashed = hashed.collect::<Option<_>>().unwrap_or_default();
            // Buckets of a hash are each sorted, but not the reducer that they make up.
            let is_ordered = is_sorted && (requirement.is_explicit || self.shape.folder) && !requirement.needs_part;
            let order = requirement.keys.iter().zip(keys.iter().map(|key| key.0));
            self.end_with(&mut rows, (kind, reducers), order.take(if is_ordered { draft.asked_keys } else { 0 }));
        }
        Ok(rows)
    }

    /// The map, without the columns that play no part in placing a row.
    fn sample(
        &mut self,
        input: &Plan,
        mut map: Vec<(ColumnId, Expr)>,
        exchange: &Exchange,
    ) -> Result<Option<Pipeline>> {
        let mut placing: Ids = exchange.sort.iter().take(exchange.range_keys).map(|key| key.0).collect();
        match &exchange.partition {
            // A combiner's output is unlike its input, and mostly too small to need ranges.
            _ if exchange.has_combiner() || !matches!(exchange.map.input, Input::Scan(..)) => return Ok(None),
            _ if exchange
                .map
                .steps
                .iter()
                .any(|step| matches!(step.action, Action::Transform(_) | Action::Reduce(_))) =>
            {
                return Ok(None);
            }
            Partition::Hash(_) => return Ok(None),
            Partition::Range { .. } => {}
            Partition::Numbered { args, .. } => placing.extend(ids_of(args)),
        }
        for (_, (_, expr)) in map.iter_mut().enumerate().filter(|(at, _)| !placing.contains(at)) {
            *expr = Expr::literal(Value::Null, DataType::Null);
        }
        let pipeline = self.select(input, &map, Demand::Inner)?.pipeline;
        self.sources.pop();
        Ok(Some(pipeline))
    }
}
