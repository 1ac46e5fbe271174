//! Takes one statement from text to its effect: bind, compile, run, and if a guess proved wrong, again.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::StringViewArray;

use super::consumer::{ConsumerSink, Discard};
use super::script::Script;
use crate::cluster::Cluster;
use crate::context::{Context, Monitor, lock};
use crate::counters::Profile;
use crate::data::{Batch, Column, Scalar, Value, types};
use crate::error::{Error, Position, Result, catch_panic};
use crate::job::{self, Job, OutputShape};
use crate::memory::{self, KIB, MIB, PLAN_STACK_BYTES};
use crate::plan::Query;
use crate::runtime;
use crate::settings::Settings;
use crate::sink::{self, Chunk, KeyRange, Layout, Sink, SpoolSink};
use crate::spill::spool::{Spool, SpoolFile};
use crate::sql::{self, Catalog, Definition, ExplainMode, Piece, Statement, Target};
use crate::table::source::Table;
use crate::table::{PlannedTable, SessionTable};

/// What a session's table keeps in memory. Its other rows are in a spill file, outside every job's budget.
const TABLE_BYTES: usize = 256 * KIB;
/// What all of them keep there together.
const ALL_TABLES_BYTES: usize = 4 * MIB;

/// Where a statement's result goes.
pub trait Destination {
    /// Asked once for each attempt, since the types may differ.
    fn sink(&mut self, columns: &[Column], context: &Context) -> Result<Box<dyn Sink>>;

    /// Takes the text of `EXPLAIN`.
    fn plan(&mut self, text: &str, context: &Context) -> Result<()> {
        let lines = StringViewArray::from_iter_values(text.lines());
        let sink = self.sink(&[Column::new("plan", types::TEXT)], context)?;
        deliver(Batch::new(vec![Arc::new(lines)], text.lines().count()), &*sink)
    }
}

impl Destination for Discard {
    fn sink(&mut self, _: &[Column], _: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(ConsumerSink::new(Discard)))
    }
}

/// What a statement did, beside its result.
#[derive(Default)]
pub struct Report {
    pub profiles: Vec<Profile>,
    /// From `EXPLAIN COMPARE`: for each plan, each reducer's rows and key range.
    pub key_ranges: Vec<(String, Vec<(u64, KeyRange)>)>,
    /// From the same: what total order cost, and why.
    pub verdict: Option<String>,
}

/// A session's state.
pub struct Engine {
    pub settings: Settings,
    pub catalog: Catalog,
    pub monitor: Arc<Monitor>,
    pub cluster: Option<Cluster>,
    /// Where all its tables spill.
    pub table_file: SpoolFile,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            catalog: Catalog::default(),
            monitor: Arc::default(),
            cluster: None,
            table_file: SpoolFile::shared(),
        }
    }

    /// Forgets that an earlier statement was cancelled, and what it remarked.
    pub fn start_afresh(&self) {
        self.monitor.cancelled.store(false, Relaxed);
        self.take_notices();
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.monitor.notices))
    }

    pub fn run(&mut self, script: Script, piece: Piece, destination: &mut dyn Destination) -> Result<Report> {
        script.admit(piece, self.settings.memory_limit_bytes)?;
        let context = Context::new(&self.settings, self.monitor.clone());
        let mut cluster = self.cluster.take();
        let report = loop {
            let (cluster, report) = (cluster.as_mut(), Report::default());
            let mut attempt = Attempt { context: &context, cluster, destination, report, can_restart: true };
            lock(&self.monitor.rejects).clear();
            match guarded(|| attempt.run(self, piece.text).and_then(|()| self.store_rejects(&context))) {
                Ok(()) => break Ok(attempt.report),
                Err(error) if error.is_unchecked() => {
                    context.notice(format!("{} is not checked: {}", script.name_statement(piece), error.message()));
                    break Ok(attempt.report);
                }
                Err(error) if attempt.can_restart && self.catalog.files.revise(&error, piece.text) => {}
                Err(error) => break Err(script.locate(piece, self.catalog.files.explain(error, piece.text, &context))),
            }
        };
        self.cluster = cluster;
        if context.is_checking() {
            self.catalog.files.pass_over_target();
        }
        self.catalog.files.reset();
        self.monitor.stage.set(0);
        self.monitor.spilled_bytes.set(0);
        report
    }

    /// Lets a table's rows grow in memory as far as the other tables allow.
    pub(super) fn with_room(&self, mut rows: Spool, context: &Context) -> Spool {
        let held_bytes = self.catalog.stored().filter_map(SessionTable::rows_of).map(Spool::held_bytes).sum();
        rows.allow(ALL_TABLES_BYTES.saturating_sub(held_bytes).min(TABLE_BYTES.saturating_sub(rows.held_bytes())));
        rows.spilling_to(&self.table_file, context)
    }

    /// The columns of what could follow `FROM`, without running anything.
    pub fn columns_of(&self, table: &str) -> Result<Vec<Column>> {
        let context = Context::new(&self.settings, Arc::default());
        let refuse = |_| Err(Error::invalid(format!("the columns of {table} depend on its rows")));
        let columns =
            guarded(|| match sql::bind(&format!("SELECT * FROM {table}"), &self.catalog, &context, &refuse)? {
                Statement::Query(query) => Ok(query.columns),
                _ => Err(Error::invalid(format!("{table} is not a table"))),
            });
        self.catalog.files.reset();
        columns
    }
}

/// One try at a statement.
struct Attempt<'a> {
    context: &'a Context,
    cluster: Option<&'a mut Cluster>,
    destination: &'a mut dyn Destination,
    report: Report,
    /// False once rows have left.
    can_restart: bool,
}

impl Attempt<'_> {
    fn run(&mut self, engine: &mut Engine, text: &str) -> Result<()> {
        self.context.check_cancelled()?;
        let statement = sql::bind(text, &engine.catalog, self.context, &|query| spool(query, self.context))?;
        if self.context.is_checking() { self.check(engine, statement) } else { self.apply(engine, statement) }
    }

    /// Plans what would run a job, and does the rest.
    fn check(&mut self, engine: &mut Engine, statement: Statement) -> Result<()> {
        match statement {
            Statement::Query(query) | Statement::Assert(query) | Statement::Insert { query, .. } => {
                self.compile(query, None).map(drop)
            }
            Statement::Copy(query, target) => self.compile(query, Some(&target)).map(drop),
            Statement::Explain { query, target, .. } => self.compile(query, target.as_ref()).map(drop),
            Statement::CreateTable { name, query, rules } => {
                engine.catalog.define_table(&name, Arc::new(PlannedTable::new(&name, query.columns.clone())), rules);
                self.compile(query, None).map(drop)
            }
            // Later statements may need the value, as for a path.
            Statement::SetVariable { ref name, .. } => {
                engine.catalog.set_variable(name, None);
                self.apply(engine, statement)
            }
            _ => self.apply(engine, statement),
        }
    }

    fn apply(&mut self, engine: &mut Engine, statement: Statement) -> Result<()> {
        match statement {
            Statement::Query(query) => {
                let columns = query.columns.clone();
                let job = self.compile(query, None)?;
                let sink = self.destination.sink(&columns, self.context)?;
                self.run_job(&job, &*sink)?;
            }
            Statement::Copy(query, target) => drop(self.run_for_effect(query, Some(&target))?),
            Statement::Explain { mode, query, target } => self.explain(mode, query, target.as_ref())?,
            Statement::Set { name, value } => engine.settings.set(&name, &value)?,
            Statement::Reset { name } => engine.settings.reset(&name)?,
            Statement::CreateView { name, view } => engine.catalog.define(&name, view),
            Statement::CreateTable { name, query, rules } => {
                let rows = engine.with_room(Spool::new(self.context, 0), self.context);
                engine.catalog.define_table(&name, self.store(&name, query.columns.clone(), rows, query)?, rules);
            }
            Statement::Insert { name, table, query } => {
                let rows = SessionTable::rows_of(&*table)
                    .ok_or_else(|| Error::internal("INSERT into a table that is not stored"))?;
                let rows = engine.with_room(rows.clone(), self.context);
                let rules = engine.catalog.rules(&name).clone();
                engine.catalog.define_table(&name, self.store(&name, table.columns().to_vec(), rows, query)?, rules);
            }
            Statement::SetMacro { name, is_table, defined } => engine.catalog.set_macro(&name, is_table, defined),
            Statement::SetVariable { name, query: None } => engine.catalog.reset_variable(&name),
            Statement::SetVariable { name, query: Some(query) } => {
                engine.catalog.set_variable(&name, self.row(query)?.pop())
            }
            Statement::Assert(query) => {
                let row = self.row(query)?;
                if row[0].value != Value::Boolean(true) {
                    let error = match (&row[1].value, &row[0].value) {
                        (Value::Text(message), _) => Error::data(format!("the assertion failed: {message}")),
                        (_, Value::Null) => Error::data("the assertion failed: its condition is NULL"),
                        _ => Error::data("the assertion failed"),
                    };
                    return Err(error.at(Position { line: 1, column: 1 }));
                }
            }
            Statement::Unchecked { name, reason } => {
                engine.catalog.define(&name, Definition::Unchecked);
                return Err(reason);
            }
            Statement::UncheckedVariable { name, reason } => {
                engine.catalog.set_variable(&name, None);
                return Err(reason);
            }
            Statement::Drop { names } => names.iter().for_each(|name| engine.catalog.remove(name)),
            Statement::AddFile(file) => {
                engine.catalog.added_files.retain(|known| known.name != file.name);
                engine.catalog.added_files.push(file);
            }
            Statement::Nothing => {}
        }
        Ok(())
    }

    fn compile(&self, query: Query, target: Option<&Target>) -> Result<Job> {
        let shape = target.map_or_else(OutputShape::default, |target| OutputShape {
            folder: target.options.is_folder(),
            splits: target.splits.clone(),
            split_ties: target.split_ties,
            partition_by: target.options.partition_by.clone(),
            ..OutputShape::default()
        });
        let shape = OutputShape { keeps_shuffles: self.cluster.is_some(), ..shape };
        let mut job = job::compile(query, &self.context.settings, &shape)?;
        if let Some(seed) = &mut *lock(&self.context.monitor.seed) {
            *seed = BuildHasherDefault::<DefaultHasher>::new().hash_one(*seed);
            job.seed = *seed;
        }
        Ok(job)
    }

    /// The values of a query that has one row.
    fn row(&mut self, query: Query) -> Result<Vec<Scalar>> {
        let (columns, sink) = (query.columns.clone(), SpoolSink::new(Spool::new(self.context, TABLE_BYTES)));
        self.run_job(&self.compile(query, None)?, &sink)?;
        let row = sink.into_spool().get(0)?;
        Ok(row
            .columns
            .iter()
            .zip(columns)
            .map(|(values, column)| Scalar::new(Value::at(values, 0), column.data_type))
            .collect())
    }

    /// Runs a job here, or on the cluster if there is one.
    fn run_job(&mut self, job: &Job, sink: &dyn Sink) -> Result<()> {
        let profile = match self.cluster.as_mut().filter(|_| Cluster::has_work(job)) {
            Some(cluster) => cluster.run(job, self.context, sink),
            None => runtime::run(job, self.context, sink),
        };
        self.can_restart = sink.can_restart();
        self.report.profiles.push(profile?);
        Ok(())
    }

    /// Writes the rows to the target, or drops them if there is none.
    fn run_for_effect(&mut self, query: Query, target: Option<&Target>) -> Result<Job> {
        let columns = query.columns.clone();
        let job = self.compile(query, target)?;
        if let (Some(cluster), Some(Target { options, .. })) = (&mut self.cluster, target)
            && options.is_folder()
            && Cluster::has_work(&job)
        {
            self.report.profiles.push(cluster.write_parts(&job, self.context, options, &columns)?);
            return Ok(job);
        }
        let sink = match target {
            Some(target) => sink::open(&target.options, &columns, self.context)?,
            None => Discard.sink(&columns, self.context)?,
        };
        self.run_job(&job, &*sink)?;
        Ok(job)
    }

    fn explain(&mut self, mode: ExplainMode, query: Query, target: Option<&Target>) -> Result<()> {
        let job = match mode {
            ExplainMode::Plan => self.compile(query, target)?,
            ExplainMode::Analyze => self.run_for_effect(query, target)?,
            ExplainMode::Compare if self.cluster.is_some() => {
                return Err(Error::unsupported("EXPLAIN COMPARE on a cluster").with_hint("run it without --cluster"));
            }
            ExplainMode::Compare => {
                let comparison = runtime::compare(query, self.context)?;
                self.report = Report {
                    profiles: comparison.profiles,
                    key_ranges: comparison.reducers,
                    verdict: Some(comparison.verdict),
                };
                return deliver(comparison.rows, &*self.destination.sink(&comparison.columns, self.context)?);
            }
        };
        self.destination.plan(&job::explain(&job, self.report.profiles.last()), self.context)
    }

    /// A table of `rows` followed by the query's. If the query fails, the table that had `rows` is unchanged.
    fn store(&mut self, name: &str, columns: Vec<Column>, rows: Spool, query: Query) -> Result<Arc<dyn Table>> {
        let sink = SpoolSink::new(rows);
        self.run_job(&self.compile(query, None)?, &sink)?;
        Ok(Arc::new(SessionTable::new(name, columns, sink.into_spool())))
    }
}

/// The rows of a query that the binder needs before it can go on.
pub(super) fn spool(query: Query, context: &Context) -> Result<Spool> {
    let sink = SpoolSink::new(Spool::new(context, TABLE_BYTES));
    runtime::run(&job::compile(query, &context.settings, &OutputShape::default())?, context, &sink)?;
    Ok(sink.into_spool())
}

/// Writes rows that no job produced.
fn deliver(rows: Batch, sink: &dyn Sink) -> Result<()> {
    sink.begin(&Layout { parts: 1, partitioner: "none".into(), ..Layout::default() })?;
    let mut encoder = sink.encoder();
    encoder.push(0, rows, &mut Chunk::write)?;
    encoder.flush(&mut Chunk::write)?;
    sink.commit(&[])
}

/// Runs work that builds, walks and drops plans.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(|| stacker::grow(memory::stack_bytes(PLAN_STACK_BYTES, 1), work))
}
