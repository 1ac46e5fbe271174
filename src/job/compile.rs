//! Cuts a plan into stages: each node either extends a pipeline, or ends it in a stage.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::explain::counted;
use super::requirement::{Demand, Requirement};
use super::rows::{Ids, OrderedBy, Rows, ids_of};
use super::{
    Exchange, Input, Job, JoinBuild, JoinSpec, Pipeline, Stage, StageId, TopStage, Work, dynamic_filters, grouped,
};
use crate::data::{Order, PartitionerKind, Scalar, hash};
use crate::error::{Error, Result};
use crate::expr::{Expr, SortKey};
use crate::plan::{self, ColumnId, Distribution, Join, JoinKind, Names, Plan, Query, SharedPlan};
use crate::settings::{PartitionHash, Settings};
use crate::shuffle::SortColumn;
use crate::shuffle::sizing::{self, Volume};
use crate::sink::{HashedBy, Layout, SortedBy};
use crate::table::source::{Scan, Table};

/// Past this many rows, a full sort beats keeping the best ones.
const MOST_TOP_ROWS: u64 = 1 << 17;

/// What `COPY` asks of a job's last stage.
#[derive(Debug, Clone, Default)]
pub struct OutputShape {
    /// One file for each reducer.
    pub folder: bool,
    /// `SPLITS`, as written. The compiler converts them to the first sort key's type, and checks them.
    pub splits: Option<Vec<Scalar>>,
    pub split_ties: bool,
    /// `PARTITION_BY`, as positions among the query's columns.
    pub partition_by: Vec<usize>,
    /// Whether the job is for a cluster, where sorted input is shuffled like any other.
    pub keeps_shuffles: bool,
}

/// Rewrites the query's plan, and cuts it into stages.
pub fn compile(mut query: Query, settings: &Settings, shape: &OutputShape) -> Result<Job> {
    if shape.folder {
        query.plan = grouped::sort_parts(query.plan);
    }
    let Query { plan, names, .. } = plan::optimize(query)?;
    Compiler::new(names, settings, shape).job(&plan, 1)
}

/// The three jobs of `EXPLAIN COMPARE`, by name. Their rows say which reducer they came from.
pub fn compile_orderings(query: Query, settings: &Settings) -> Result<Vec<(&'static str, Job)>> {
    let Query { plan, names, .. } = plan::optimize(query)?;
    let jobs = ["partial", "single", "range"].map(|name| {
        let mut plan = plan.clone();
        let mut sort = &mut plan;
        while let Plan::Project { input, .. } = sort {
            sort = input;
        }
        let (input, by, keys) = match sort.clone() {
            Plan::Sort { input, keys } => {
                (input, Distribution::Hash(keys.iter().map(|key| key.expr.clone()).collect()), keys)
            }
            Plan::Distribute { input, by, sort_by } if !sort_by.is_empty() => (input, by, sort_by),
            _ => {
                return Err(Error::invalid("EXPLAIN COMPARE needs a query that ends in ORDER BY or SORT BY")
                    .with_hint("end the query with one of them, and with no LIMIT"));
            }
        };
        let reducers = settings.reducers.unwrap_or_else(|| sizing::reducers(volume(&input))).max(2);
        *sort =
            if name == "partial" { Plan::Distribute { input, by, sort_by: keys } } else { Plan::Sort { input, keys } };
        let settings = Settings { reducers: Some(if name == "single" { 1 } else { reducers }), ..settings.clone() };
        let shape = OutputShape { folder: true, ..OutputShape::default() };
        let mut job = Compiler::new(names.clone(), &settings, &shape).job(&plan, 3)?;
        if let Some(Work::Shuffle(exchange)) = job.last_shuffle().map(|id| &mut job.stages[id].work) {
            exchange.has_whole_reducers = true;
        }
        Ok((name, job))
    });
    jobs.into_iter().collect()
}

pub(super) fn volume(plan: &Plan) -> Volume {
    let size = plan::estimate(plan);
    // Far past any real input, and far short of overflow.
    Volume { rows: size.rows.min(1e15) as usize, bytes: size.bytes.min(1e17) as usize }
}

pub(super) struct Compiler<'a> {
    pub names: Names,
    pub settings: &'a Settings,
    pub shape: &'a OutputShape,
    pub stages: Vec<Stage>,
    /// The last shuffle's partitioner and reducers.
    pub ending: Option<(PartitionerKind, usize)>,
    shared: Vec<(Arc<SharedPlan>, StageId)>,
    /// One for each scan.
    pub sources: Vec<Arc<dyn Table>>,
    scans: usize,
}

impl<'a> Compiler<'a> {
    fn new(names: Names, settings: &'a Settings, shape: &'a OutputShape) -> Self {
        Self {
            names,
            settings,
            shape,
            stages: Vec::new(),
            ending: None,
            shared: Vec::new(),
            sources: Vec::new(),
            scans: 0,
        }
    }

    /// A job for `plan`, whose sources are read by `runs` such jobs.
    fn job(mut self, plan: &Plan, runs: usize) -> Result<Job> {
        let width = plan.columns().len();
        let mut rows = self.select(plan, &passed(plan.columns()), Demand::Last)?;
        self.check_ranges_are_used(&rows)?;
        if !self.shape.partition_by.is_empty() {
            let keys: Vec<_> = self.shape.partition_by.iter().map(|&at| (at, Order::default())).collect();
            let folders: Vec<_> = keys.iter().map(|key| self.names.of(rows.ids[key.0])).collect();
            let text = format!("{}, for PARTITION_BY", folders.join(", "));
            rows = self.resort(rows, keys, volume(plan), text);
        }
        for source in &self.sources {
            if runs > 1 || self.sources.iter().filter(|other| other.name() == source.name()).count() > 1 {
                source.expect_rescan();
            }
        }
        let sorted_by = |key: &OrderedBy| SortedBy {
            text: key.text.clone(),
            column: rows.position(key.id).filter(|&at| at < width),
            order: key.order,
        };
        let map_only = || {
            let is_divided = self.shape.folder && self.shape.partition_by.is_empty();
            (PartitionerKind::None, if is_divided { sizing::reducers(volume(plan)) } else { 1 })
        };
        let (partitioner, parts) = self.ending.take().unwrap_or_else(map_only);
        let noted = rows.order.iter().filter(|_| rows.carries_order && self.shape.partition_by.is_empty());
        report_with_readers(&mut self.stages, &rows.pipeline);
        let hashed: Option<Vec<_>> = rows.hashed.iter().map(|&id| rows.position(id).filter(|&at| at < width)).collect();
        let hashed_by = hashed.filter(|columns| partitioner == PartitionerKind::Hash && !columns.is_empty());
        let function = match self.settings.partition_hash {
            PartitionHash::Fast => format!("fast-{}", hash::VERSION),
            PartitionHash::Hadoop => "hadoop".into(),
        };
        let (partitioner, hashed_by) =
            (partitioner.name().into(), hashed_by.map(|columns| HashedBy { function, columns }));
        Ok(Job {
            width,
            part_column: rows.part.and_then(|id| rows.position(id)),
            key_columns: noted.filter_map(|key| Some((rows.position(key.id)?, key.order))).collect(),
            layout: Layout { parts, partitioner, sort_keys: rows.order.iter().map(sorted_by).collect(), hashed_by },
            stages: self.stages,
            output: rows.pipeline,
            seed: RandomState::new().hash_one(0),
        })
    }

    fn check_ranges_are_used(&self, rows: &Rows) -> Result<()> {
        let is_total = self.ending.as_ref().is_some_and(|(kind, _)| kind.keeps_total_order());
        let option = if self.shape.splits.is_some() { "SPLITS" } else { "SPLIT_TIES" };
        if (self.shape.splits.is_some() || self.shape.split_ties) && (!is_total || rows.order.is_empty()) {
            return Err(Error::invalid(format!("{option} needs a query that ends in ORDER BY"))
                .with_hint("add ORDER BY with the key that the parts are to be ranges of"));
        }
        Ok(())
    }

    pub fn sql(&self, expr: &Expr) -> String {
        expr.to_sql(&|id| self.names.of(id).into())
    }

    pub fn sql_list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs.into_iter().map(|expr| self.sql(expr)).collect::<Vec<_>>().join(", ")
    }

    pub fn keys_sql(&self, keys: &[SortKey]) -> String {
        let key = |SortKey { expr, order }: &SortKey| {
            let direction = if order.descending { " DESC" } else { "" };
            format!("{}{direction}{}", self.sql(expr), if order.nulls_first { " NULLS FIRST" } else { "" })
        };
        keys.iter().map(key).collect::<Vec<_>>().join(", ")
    }

    /// Adds a stage, which `phases` explain.
    pub fn add_stage(&mut self, work: Work, partitioner: PartitionerKind, phases: Vec<(String, String)>) -> StageId {
        let id = self.stages.len();
        self.stages.push(Stage { work, partitioner, reported_with: id, phases });
        id
    }

    /// The same rows, sorted within each reducer by `keys`, which `text` explains.
    pub fn resort(&mut self, rows: Rows, keys: Vec<SortColumn>, expected: Volume, text: String) -> Rows {
        rows.within(|map| {
            let work = Work::Sort(Box::new(Exchange::sorting(map, keys, expected)));
            Input::Stage(self.add_stage(work, PartitionerKind::None, vec![("sort".into(), text)]))
        })
    }

    /// The values of `exprs` in each row of `plan`.
    pub fn select(&mut self, plan: &Plan, exprs: &[(ColumnId, Expr)], demand: Demand) -> Result<Rows> {
        let exprs = &mut exprs.to_vec()[..];
        let rows = match self.numbered_rows(plan, exprs, demand)? {
            Some(rows) => rows,
            None => self.rows(plan, &ids_of(exprs.iter().map(|(_, expr)| expr)), demand)?,
        };
        let computed = exprs.iter().filter(|(_, expr)| !matches!(expr, Expr::Column(..))).map(|(id, expr)| {
            let (sql, name) = (self.sql(expr), self.names.of(*id));
            if name == sql || name.is_empty() { sql } else { format!("{sql} AS {name}") }
        });
        let computed = computed.collect::<Vec<_>>().join(", ");
        rows.project(exprs, if computed.is_empty() { computed } else { format!("compute {computed}") })
    }

    /// Exactly the plan's columns.
    pub fn whole(&mut self, plan: &Plan) -> Result<Pipeline> {
        Ok(self.select(plan, &passed(plan.columns()), Demand::Inner)?.pipeline)
    }

    /// The plan's rows, with at least the `wanted` columns.
    pub fn rows(&mut self, plan: &Plan, wanted: &Ids, demand: Demand) -> Result<Rows> {
        let and = |exprs: &[&Expr]| wanted | &ids_of(exprs.iter().copied());
        match plan {
            Plan::Scan { source, columns, filter } => {
                let columns = columns.iter().filter(|column| wanted.contains(&column.0));
                let (columns, typed) =
                    columns.map(|&(id, at)| (at, (id, source.columns()[at].data_type.clone()))).unzip();
                self.sources.push(source.clone());
                let scan = Scan { source: source.clone(), columns, filter: filter.clone() };
                self.scans += 1;
                Ok(Rows::new(Input::Scan(self.scans, scan), typed))
            }
            Plan::Values { columns, rows } => {
                let types = columns.iter().map(|column| column.1.clone()).collect();
                Ok(Rows::new(Input::Values { types, rows: rows.clone() }, columns.clone()))
            }
            Plan::Shared { plan, columns } => self.shared(plan, columns),
            Plan::Filter { input, predicate } => {
                let text = format!("keep rows where {}", self.sql(predicate));
                self.rows(input, &and(&[predicate]), demand)?.filter(predicate, wanted, text)
            }
            Plan::Project { input, exprs } => {
                let exprs: Vec<_> = exprs.iter().filter(|(id, _)| wanted.contains(id)).cloned().collect();
                self.select(input, &exprs, demand)
            }
            Plan::Unnest { input, lists } => {
                let (lists, columns) = (Vec::from_iter(lists.iter().map(|list| &list.1)), plan.columns());
                let text = format!("unnest {}", self.sql_list(lists.iter().copied()));
                let items = &columns[columns.len() - lists.len()..];
                self.rows(input, &and(&lists), demand)?.unnest(&lists, items, wanted, text)
            }
            Plan::Expand { input, columns, projections } => {
                self.rows(input, &ids_of(projections.iter().flatten()), Demand::Inner)?.expand(projections, columns)
            }
            Plan::Union { inputs, columns } => {
                let pipelines = inputs.iter().map(|input| self.whole(input)).collect::<Result<_>>()?;
                Ok(Rows::new(Input::Union(pipelines), columns.clone()))
            }
            Plan::Join(join) if self.needs_own_partitioner(join, demand) => {
                self.arrange(plan, Requirement::by_keys_of(join), wanted)
            }
            Plan::Join(join) => self.join(join, plan.columns(), wanted, demand),
            Plan::Limit { input, offset, limit } => self.limit(input, (*offset, *limit), wanted, demand),
            Plan::Transform { input, args, columns, transform } => {
                self.transform(input, args, columns.clone(), transform, demand)
            }
            Plan::Aggregate { .. } => self.group(plan, demand),
            Plan::Window { .. } => self.window(plan, wanted, demand),
            Plan::Sort { input, keys } => self.arrange(input, Requirement::new(None, keys, demand), wanted),
            Plan::Distribute { input, by, sort_by } => {
                self.arrange(input, Requirement::new(Some(by), sort_by, demand), wanted)
            }
        }
    }

    fn shared(&mut self, plan: &Arc<SharedPlan>, columns: &[(ColumnId, usize)]) -> Result<Rows> {
        let id = match self.shared.iter().find(|known| Arc::ptr_eq(&known.0, plan)) {
            Some(known) => known.1,
            None => {
                let work = Work::Materialize(self.whole(plan)?);
                let phases = vec![("keep".into(), "the rows, for the stages that read them".into())];
                let id = self.add_stage(work, PartitionerKind::None, phases);
                self.shared.push((plan.clone(), id));
                id
            }
        };
        let kept = plan.columns();
        let exprs: Vec<_> =
            columns.iter().map(|&(id, at)| (id, Expr::Column(kept[at].0, kept[at].1.clone()))).collect();
        Rows::new(Input::Stage(id), kept).project(&exprs, String::new())
    }

    /// The part files that a join's rows must be divided among, if it is the last shuffle.
    fn join_parts(&self, join: &Join, demand: Demand) -> Option<usize> {
        self.settings.reducers.filter(|_| matches!(demand, Demand::Last) && self.shape.folder && !join.keys.is_empty())
    }

    /// Whether a join's parts cannot be shares of its own hash, so that another shuffle must make them.
    fn needs_own_partitioner(&self, join: &Join, demand: Demand) -> bool {
        let is_hadoop = self.settings.partition_hash == PartitionHash::Hadoop;
        self.join_parts(join, demand).is_some_and(|parts| is_hadoop || parts > sizing::MOST_HASH_REDUCERS)
    }

    fn join(
        &mut self,
        join: &Join,
        mut columns: Vec<(ColumnId, DataType)>,
        wanted: &Ids,
        demand: Demand,
    ) -> Result<Rows> {
        columns.retain(|column| wanted.contains(&column.0));
        let spec = JoinSpec::new(join, &columns.iter().map(|column| column.0).collect::<Vec<_>>())?;
        let (map, parts) = (self.whole(&join.right)?, self.join_parts(join, demand));
        if parts.is_none()
            && let Some(merge) = self.merge_join(join, &spec, &map)?
        {
            return Ok(Rows::new(Input::Merge(Box::new(merge)), columns));
        }
        let (expected_left, expected_right) = (volume(&join.left), volume(&join.right));
        let work = JoinBuild { map, spec, expected_left, expected_right, parts, filters: Vec::new() };
        // It runs before all of the left side, whose scans it may filter.
        let build = self.add_stage(Work::Build(Box::new(work)), PartitionerKind::None, Vec::new());
        let left = self.whole(&join.left)?;
        let key_columns = join
            .keys
            .iter()
            .filter_map(|key| join.left.ids().into_iter().position(|id| ids_of([&key.left]).contains(&id)));
        let filters = key_columns.map(|key| dynamic_filters::targets(&self.stages, &left, key)).collect();
        if let Work::Build(build) = &mut self.stages[build].work {
            build.filters = filters;
        }

        let partition = match parts {
            Some(parts) => format!("hash of the keys, {}", counted(parts, "reducer")),
            None => "broadcast the right side if it is small, else hash both by the keys".into(),
        };
        let phases = vec![("partition".into(), partition), ("join".into(), self.join_sql(join))];

        let part = parts.map(|_| self.names.fresh("reducer"));
        columns.extend(part.map(|id| (id, DataType::Int32)));
        if let Some(parts) = parts {
            self.ending = Some((PartitionerKind::Hash, parts));
        }
        let id = self.add_stage(Work::Join { map: left, build }, PartitionerKind::Hash, phases);
        Ok(Rows { part, ..Rows::new(Input::Stage(id), columns) })
    }

    pub fn join_sql(&self, join: &Join) -> String {
        let equal = join.keys.iter().map(|key| {
            let op = if key.nulls_match { "IS NOT DISTINCT FROM" } else { "=" };
            format!("{} {op} {}", self.sql(&key.left), self.sql(&key.right))
        });
        let on: Vec<_> = equal.chain(join.condition.iter().map(|condition| self.sql(condition))).collect();
        let kind = match join.kind {
            JoinKind::Inner if on.is_empty() => "cross".into(),
            JoinKind::RightSemi => "right semi".into(),
            JoinKind::RightAnti => "right anti".into(),
            JoinKind::Mark(_) => "mark".into(),
            kind => format!("{kind:?}").to_lowercase(),
        };
        let on = if on.is_empty() { String::new() } else { format!(" on {}", on.join(" AND ")) };
        format!("{kind}{on}")
    }

    fn limit(
        &mut self,
        input: &Plan,
        (offset, limit): (u64, Option<u64>),
        wanted: &Ids,
        demand: Demand,
    ) -> Result<Rows> {
        let cut = |rows: Rows| rows.within(|pipeline| Input::Limit { input: Box::new(pipeline), offset, limit });
        if limit == Some(0) && !matches!(demand, Demand::Last if self.shape.folder) {
            return Ok(Rows::new(Input::Union(Vec::new()), input.columns()));
        }
        if let (Plan::Distribute { by, sort_by, .. }, Demand::Reducers) = (input, demand) {
            // The rows that are left go to their reducers again.
            let limited = Plan::Limit { input: Box::new(input.clone()), offset, limit };
            return self.arrange(&limited, Requirement::new(Some(by), sort_by, demand), wanted);
        }
        let Plan::Sort { input: unsorted, keys } = input else { return Ok(cut(self.rows(input, wanted, demand)?)) };
        let is_last = matches!(demand, Demand::Last);
        let rows = limit.map(|limit| limit.saturating_add(offset));
        let rows = rows.filter(|rows| self.settings.combiner && (1..=MOST_TOP_ROWS).contains(rows));
        let is_divided = self.shape.splits.is_some() || self.settings.reducers != Some(1);
        if is_last && self.shape.folder && is_divided && (rows.is_none() || self.settings.reducers.is_some())
            || is_last && self.shape.splits.is_some()
            || matches!(demand, Demand::Reducers)
        {
            // The parts divide the rows that are left, so those are sorted again.
            let limited = Plan::Limit { input: Box::new(input.clone()), offset, limit };
            return self.arrange(&limited, Requirement::new(None, keys, demand), wanted);
        }
        let Some(rows) = rows else { return Ok(cut(self.rows(input, wanted, demand)?)) };

        let mut exprs = passed(unsorted.columns().into_iter().filter(|column| wanted.contains(&column.0)));
        let columns: Vec<_> = keys.iter().map(|key| (self.hold(&mut exprs, &key.expr), key.order)).collect();
        let map = self.select(unsorted, &exprs, Demand::Inner)?.pipeline;
        let phases = vec![
            ("combine".into(), format!("top-k: each worker keeps its first {}", counted(rows as usize, "row"))),
            ("partition".into(), "single reducer".into()),
            ("sort".into(), self.keys_sql(keys)),
            ("reduce".into(), format!("pass the first {} on", counted(rows as usize, "row"))),
        ];
        let filters = dynamic_filters::targets(&self.stages, &map, columns[0].0);
        let work = Work::Top(Box::new(TopStage { map, keys: columns.clone(), limit: rows as usize, filters }));
        let mut top = Rows::new(Input::Stage(self.add_stage(work, PartitionerKind::Single, phases)), typed(&exprs));
        if is_last {
            self.end_with(
                &mut top,
                (PartitionerKind::Single, 1),
                keys.iter().zip(columns.iter().map(|column| column.0)),
            );
        }
        Ok(if offset > 0 { cut(top) } else { top })
    }

    /// The position of `expr` among `exprs`, to which it is added if need be.
    pub fn hold(&mut self, exprs: &mut Vec<(ColumnId, Expr)>, expr: &Expr) -> usize {
        exprs.iter().position(|(_, held)| held == expr && !expr.is_volatile()).unwrap_or_else(|| {
            let id = if let Expr::Column(id, _) = expr { *id } else { self.names.fresh(self.sql(expr)) };
            exprs.push((id, expr.clone()));
            exprs.len() - 1
        })
    }

    /// Notes that `rows` come from the last shuffle, sorted by keys that are at these positions.
    pub fn end_with<'k>(
        &mut self,
        rows: &mut Rows,
        ending: (PartitionerKind, usize),
        keys: impl Iterator<Item = (&'k SortKey, usize)>,
    ) {
        self.ending = Some(ending);
        let ordered_by =
            |(key, at): (&SortKey, usize)| OrderedBy { id: rows.ids[at], order: key.order, text: self.sql(&key.expr) };
        rows.order = keys.map(ordered_by).collect();
        rows.carries_order = self.shape.folder;
    }
}

/// Has each stage that only prepares its reader's input shown and counted with that reader.
fn report_with_readers(stages: &mut [Stage], output: &Pipeline) {
    for id in (0..=stages.len()).rev() {
        let (read, reader) = match stages.get(id) {
            Some(stage) => (stage.work.stages_read(), stage.reported_with),
            None => (output.stages_read(), id),
        };
        for read in read {
            if matches!(stages[read].work, Work::Build(_) | Work::Sort(_)) {
                stages[read].reported_with = reader;
            }
        }
    }
}

/// Expressions that pass these columns on.
pub(super) fn passed(columns: impl IntoIterator<Item = (ColumnId, DataType)>) -> Vec<(ColumnId, Expr)> {
    columns.into_iter().map(|(id, data_type)| (id, Expr::Column(id, data_type))).collect()
}

pub(super) fn typed(exprs: &[(ColumnId, Expr)]) -> Vec<(ColumnId, DataType)> {
    exprs.iter().map(|(id, expr)| (*id, expr.data_type())).collect()
}
