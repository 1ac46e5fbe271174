//! The public API: a session takes SQL, and gives Arrow batches and a profile.

mod command;
mod consumer;
mod engine;
mod export;
mod lazy;
mod rejects;
mod rows;
mod script;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::ArrayRef;

pub use self::consumer::{Consumer, ConsumerSink};
pub(crate) use self::engine::Engine;
pub use self::engine::{Destination, Report};
pub use self::lazy::{Answer, Collected};
pub use self::rows::Rows;
pub use self::script::Script;
use crate::aggregate::{self, Aggregate};
use crate::context::{Monitor, lock};
use crate::counters::Profile;
use crate::data::foreign::{self, ArrowTypes};
use crate::data::{Registered, Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::ScalarFunction;
use crate::settings::Settings;
use crate::shuffle::Partitioner;
use crate::sql::{self, Definition, Relation};

/// Runs SQL, one statement at a time, and keeps settings, tables and views between statements.
///
/// Sessions share nothing. Each has its own threads, and sizes its buffers by its own `memory_limit`.
pub struct Session {
    /// Shared only with the thread behind a [`Rows`], which borrows the session meanwhile.
    engine: Arc<Mutex<Engine>>,
}

/// Stops a [`Session`]'s statement from another thread.
#[derive(Debug, Clone)]
pub struct Canceller(pub(crate) Arc<Monitor>);

impl Session {
    /// A session with the default settings.
    pub fn new() -> Self {
        Self::with_settings(Settings::default())
    }

    /// A session that starts with these settings.
    pub fn with_settings(settings: Settings) -> Self {
        Self { engine: Arc::new(Mutex::new(Engine::new(settings))) }
    }

    /// A session that starts with this one's settings, tables and code, and then goes its own way. No rows are copied.
    pub fn fork(&self) -> Self {
        let engine = self.engine();
        let fork = Engine {
            catalog: engine.catalog.fork(),
            table_file: engine.table_file.clone(),
            ..Engine::new(engine.settings.clone())
        };
        // After `setseed`, each fork gets numbers of its own, which are the same in every run.
        *lock(&fork.monitor.seed) =
            lock(&engine.monitor.seed).as_mut().map(|seed| std::mem::replace(seed, seed.wrapping_add(1)));
        Self { engine: Arc::new(Mutex::new(fork)) }
    }

    /// The settings as they are now.
    pub fn settings(&self) -> Settings {
        self.engine().settings.clone()
    }

    /// Does what `SET name = 'value'` does.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.engine().settings.set(name, value)
    }

    /// Binds `$name` as a value, never as SQL text. It takes its type from where it is used.
    pub fn set_param(&mut self, name: &str, value: &str) {
        self.engine().catalog.set_parameter(name, value);
    }

    /// Binds `$name` to the one value in `value`, with its type.
    pub fn set_typed_param(&mut self, name: &str, value: &ArrayRef) -> Result<()> {
        if value.len() != 1 {
            return Err(Error::invalid(format!("the parameter ${name} takes one value, not {}", value.len())));
        }
        let value = Scalar::new(Value::at(&foreign::import(value)?, 0), foreign::sql_type(value.data_type())?);
        self.engine().catalog.set_typed_parameter(name, value);
        Ok(())
    }

    /// Forgets every parameter.
    pub fn clear_params(&mut self) {
        self.engine().catalog.clear_parameters();
    }

    /// Names a relation as a table, in place of whatever had the name.
    pub fn register(&mut self, name: &str, relation: Relation) {
        self.engine().catalog.define(name, Definition::Relation(relation));
    }

    /// Forgets the table or view of this name, if there is one.
    pub fn unregister(&mut self, name: &str) {
        self.engine().catalog.remove(name);
    }

    /// Makes a scalar function available as `name(argument, …)`.
    pub fn register_function(&mut self, name: &str, function: impl ScalarFunction + 'static) {
        self.engine().catalog.register_function(Registered { name: name.into(), code: Arc::new(function) });
    }

    /// Names a file, glob or folder as a table. Each statement that uses the name opens the path anew.
    pub fn register_table(&mut self, name: &str, path: &str) {
        self.engine().catalog.define(name, Definition::Path(path.into()));
    }

    /// Lets `TRANSFORM` start the commands that SQL names. Without this, no statement starts a process.
    pub fn allow_scripts(&mut self) {
        self.engine().catalog.allows_scripts = true;
    }

    /// Makes a partitioner available as `DISTRIBUTE BY name(key, …)`.
    pub fn register_partitioner(&mut self, name: &str, partitioner: impl Partitioner + 'static) {
        self.engine().catalog.register_partitioner(name, Arc::new(partitioner));
    }

    /// Makes an aggregate function available as `name(argument, …)`.
    pub fn register_aggregate(&mut self, name: &str, aggregate: impl Aggregate) {
        self.engine().catalog.register_aggregate(aggregate::register(name, aggregate));
    }

    /// Runs `;`-separated statements up to the first that fails, and drops any rows.
    /// Returns the profile of each query that ran.
    pub fn execute(&mut self, sql: &str) -> Result<Vec<Profile>> {
        let mut engine = self.engine();
        engine.start_afresh();
        run_script(&mut engine, sql, &mut consumer::Discard)
    }

    /// Runs `;`-separated statements, and streams the rows of the last.
    ///
    /// It returns when the first batch is ready, or the last statement has ended. `EXPLAIN` gives
    /// one column, `plan`, with a row for each line.
    pub fn query(&mut self, sql: &str) -> Result<Rows<'_>> {
        let sql = sql.to_owned();
        Rows::start(self.engine.clone(), ArrowTypes::Views, move |engine, export| run_script(engine, &sql, export))
    }

    /// The remarks that the latest call of [`Session::execute`] or [`Session::query`] left for the
    /// user, such as how many rows `ignore_errors` skipped.
    pub fn notices(&self) -> Vec<String> {
        lock(&self.engine().monitor.notices).clone()
    }

    /// A handle that stays valid for the life of the session.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.engine().monitor.clone())
    }

    fn engine(&self) -> MutexGuard<'_, Engine> {
        lock(&self.engine)
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("settings", &self.settings()).finish_non_exhaustive()
    }
}

impl Canceller {
    /// Makes the call that is running fail with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    /// Later calls run as usual.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }
}

/// Only the last statement's rows reach `last`.
fn run_script(engine: &mut Engine, sql: &str, last: &mut dyn Destination) -> Result<Vec<Profile>> {
    let mut profiles = Vec::new();
    let mut pieces = sql::split(sql).peekable();
    while let Some(piece) = pieces.next() {
        let destination = if pieces.peek().is_some() { &mut consumer::Discard } else { &mut *last };
        profiles.extend(engine.run(Script::unnamed(sql), piece, destination)?.profiles);
    }
    Ok(profiles)
}
