//! Makes [`Relation`]s of queries, and reads them.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::consumer::Discard;
use super::engine::{Engine, Report, guarded, spool};
use super::export::Export;
use super::{Rows, Script, Session};
use crate::context::Context;
use crate::counters::Profile;
use crate::data::foreign::ArrowTypes;
use crate::error::Result;
use crate::sql::{self, Definition, Lookup, Piece, Relation, Resolver, Statement};

/// What the last statement of [`Session::sql`] left.
#[derive(Default)]
#[non_exhaustive]
pub struct Answer {
    /// A query, which has not run, or the rows of a statement that has, such as `EXPLAIN`.
    pub relation: Option<Relation>,
    /// The counters of a statement that ran a job, such as `COPY`.
    pub profile: Option<Profile>,
    /// `None` for a query.
    pub(crate) report: Option<Report>,
}

/// All rows of a [`Relation`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Collected {
    /// Their names and types.
    pub schema: SchemaRef,
    /// In the relation's order. None is empty.
    pub batches: Vec<RecordBatch>,
    /// What the job did.
    pub profile: Profile,
}

impl Session {
    /// Runs `;`-separated statements up to the first that fails, but leaves a last query to be read later.
    ///
    /// That query keeps the tables, parameters and functions that it names as they are now. It opens its files
    /// anew each time that it is read.
    pub fn sql(&mut self, sql: &str) -> Result<Answer> {
        self.sql_with(sql, |_| Ok(None))
    }

    /// As [`Session::sql`], and asks `resolver` for each table that the session does not know.
    pub fn sql_with(
        &mut self,
        sql: &str,
        resolver: impl Fn(&str) -> Result<Option<Relation>> + Send + Sync + 'static,
    ) -> Result<Answer> {
        let (mut engine, resolver): (_, Arc<Resolver>) = (self.engine(), Arc::new(resolver));
        engine.start_afresh();
        let (script, mut pieces) = (Script::unnamed(sql), sql::split(sql).peekable());
        let mut answer = Answer::default();
        while let Some(piece) = pieces.next() {
            engine.catalog.lookup = Some(Lookup::new(resolver.clone()));
            let outcome = match pieces.peek() {
                Some(_) => engine.run(script, piece, &mut Discard).map(|_| Answer::default()),
                None => engine.answer(script, piece),
            };
            engine.catalog.lookup = None;
            answer = outcome?;
        }
        Ok(answer)
    }

    /// Computes all rows of a relation. They come on top of the memory limit.
    ///
    /// Unlike a stream, it can start again at any point, when a type that was guessed from a file must widen.
    pub fn collect(&mut self, relation: &Relation, arrow_types: ArrowTypes) -> Result<Collected> {
        self.gather("", relation, arrow_types)
    }

    /// The text that `EXPLAIN` gives for a relation.
    pub fn explain(&mut self, relation: &Relation) -> Result<String> {
        let plan = self.gather("EXPLAIN ", relation, ArrowTypes::Views)?;
        let lines = plan.batches.iter().flat_map(|batch| batch.column(0).as_string_view().iter().flatten());
        Ok(lines.flat_map(|line| [line, "\n"]).collect())
    }

    /// Streams the rows of a relation, as [`Session::query`] does those of a query.
    ///
    /// The stream owns the session, so that it can go anywhere. Call it on a [fork](Session::fork) to keep one.
    pub fn into_rows(self, relation: &Relation, arrow_types: ArrowTypes) -> Result<Rows<'static>> {
        let relation = relation.clone();
        Rows::start(self.engine, arrow_types, move |engine, export| Ok(engine.read("", &relation, export)?.profiles))
    }

    fn gather(&mut self, prefix: &str, relation: &Relation, arrow_types: ArrowTypes) -> Result<Collected> {
        let (mut engine, mut export) = (self.engine(), Export::new(arrow_types, None));
        engine.start_afresh();
        let profile = engine.read(prefix, relation, &mut export)?.profiles.pop().unwrap_or_default();
        let (schema, batches) = export.into_kept().unwrap_or_else(|| (relation.schema(), Vec::new()));
        Ok(Collected { schema, batches, profile })
    }
}

impl Engine {
    fn answer(&mut self, script: Script, piece: Piece) -> Result<Answer> {
        if let Some(relation) = self.bind_query(script, piece)? {
            return Ok(Answer { relation: Some(relation), ..Answer::default() });
        }
        let mut export = Export::new(ArrowTypes::Views, None);
        let mut report = self.run(script, piece, &mut export)?;
        let relation = export.into_kept().map(|(schema, batches)| Relation::from_batches(&schema, batches));
        Ok(Answer { relation: relation.transpose()?, profile: report.profiles.pop(), report: Some(report) })
    }

    /// `None` if the statement is no query.
    fn bind_query(&self, script: Script, piece: Piece) -> Result<Option<Relation>> {
        script.admit(piece, self.settings.memory_limit_bytes)?;
        let (context, files) = (Context::new(&self.settings, self.monitor.clone()), &self.catalog.files);
        let bind = || {
            if !sql::is_query(piece.text)? {
                return Ok(None);
            }
            match sql::bind(piece.text, &self.catalog, &context, &|query| spool(query, &context))? {
                Statement::Query(query) => {
                    Relation::of_query(piece.text, self.catalog.snapshot(), query.columns).map(Some)
                }
                _ => Ok(None),
            }
        };
        let relation = loop {
            match guarded(bind) {
                Err(error) if files.revise(&error, piece.text) => {}
                other => break other.map_err(|error| script.locate(piece, files.explain(error, piece.text, &context))),
            }
        };
        files.reset();
        relation
    }

    /// Runs a relation as a statement that starts with `prefix`.
    fn read(&mut self, prefix: &str, relation: &Relation, export: &mut Export) -> Result<Report> {
        // A query runs as it was written, so that an error can point into it.
        let (text, mut catalog) = match relation.as_query() {
            Some((text, catalog)) => (text, catalog.fork()),
            None => {
                let mut catalog = self.catalog.fork();
                catalog.define("relation", Definition::Relation(relation.clone()));
                ("FROM relation", catalog)
            }
        };
        let text = format!("{prefix}{text}");
        std::mem::swap(&mut self.catalog, &mut catalog);
        let report = self.run(Script::unnamed(&text), Piece { text: &text, offset: 0 }, export);
        self.catalog = catalog;
        report
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("relation", &self.relation).finish_non_exhaustive()
    }
}
