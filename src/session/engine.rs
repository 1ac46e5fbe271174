//! Takes one statement from text to its effect: bind, compile, run, and if a guess proved wrong, again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::StringViewArray;

use super::consumer::{ConsumerSink, Discard};
use super::script::Script;
use crate::cluster::Cluster;
use crate::context::{Context, Monitor, lock};
use crate::counters::Profile;
use crate::data::{Batch, Column, types};
use crate::error::{Error, Result, catch_panic};
use crate::job::{self, Job, OutputShape};
use crate::memory::{self, KIB, MIB, PLAN_STACK_BYTES};
use crate::plan::Query;
use crate::runtime;
use crate::settings::Settings;
use crate::sink::{self, Chunk, KeyRange, Layout, Sink, SpoolSink};
use crate::spill::spool::{Spool, SpoolFile};
use crate::sql::{self, Catalog, Definition, ExplainMode, Piece, Statement, Target};
use crate::table::SessionTable;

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
            match guarded(|| attempt.run(self, piece.text)) {
                Ok(()) => break Ok(attempt.report),
                Err(error) if attempt.can_restart && self.catalog.files.revise(&error, piece.text) => {}
                Err(error) => break Err(script.locate(piece, self.catalog.files.explain(error, piece.text, &context))),
            }
        };
        self.cluster = cluster;
        self.catalog.files.reset();
        self.monitor.stage.set(0);
        self.monitor.spilled_bytes.set(0);
        report
    }

    /// Lets a table's rows grow in memory as far as the other tables allow.
    fn with_room(&self, mut rows: Spool, context: &Context) -> Spool {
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
        match sql::bind(text, &engine.catalog, self.context, &|query| spool(query, self.context))? {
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
            Statement::CreateTable { name, query } => {
                let rows = engine.with_room(Spool::new(self.context, 0), self.context);
                engine.catalog.define(&name, self.store(&name, query.columns.clone(), rows, query)?);
            }
            Statement::Insert { name, table, query } => {
                let rows = SessionTable::rows_of(&*table)
                    .ok_or_else(|| Error::internal("INSERT into a table that is not stored"))?;
                let rows = engine.with_room(rows.clone(), self.context);
                engine.catalog.define(&name, self.store(&name, table.columns().to_vec(), rows, query)?);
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
        });
        job::compile(query, &self.context.settings, &shape)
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
    fn store(&mut self, name: &str, columns: Vec<Column>, rows: Spool, query: Query) -> Result<Definition> {
        let sink = SpoolSink::new(rows);
        self.run_job(&self.compile(query, None)?, &sink)?;
        Ok(Definition::Table(Arc::new(SessionTable::new(name, columns, sink.into_spool()))))
    }
}

/// The rows of a query that the binder needs before it can go on.
fn spool(query: Query, context: &Context) -> Result<Spool> {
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
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(|| stacker::grow(memory::stack_bytes(PLAN_STACK_BYTES, 1), work))
}
