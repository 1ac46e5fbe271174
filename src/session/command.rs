//! What the command needs of a session beyond the public API, such as sinks that encode on the workers.

use std::sync::Arc;

use super::{Destination, Report, Script, Session};
use crate::cluster::Cluster;
use crate::context::Monitor;
use crate::data::Column;
use crate::error::Result;
use crate::sql::{Definition, FileView, Piece};

impl Session {
    /// Runs one statement of a script. Also gives its remarks, which a failure may leave too.
    pub(crate) fn run_statement(
        &mut self,
        script: Script,
        piece: Piece,
        destination: &mut dyn Destination,
    ) -> (Result<Report>, Vec<String>) {
        let mut engine = self.engine();
        (engine.run(script, piece, destination), engine.take_notices())
    }

    /// Forgets that an earlier statement was cancelled.
    pub(crate) fn start_afresh(&mut self) {
        self.engine().start_afresh();
    }

    pub(crate) fn use_cluster(&mut self, cluster: Cluster) {
        self.engine().cluster = Some(cluster);
    }

    /// Says that standard input has the SQL, so that it is no table.
    pub(crate) fn take_standard_input(&mut self) {
        if let Some(files) = Arc::get_mut(&mut self.engine().catalog.files) {
            files.take_standard_input();
        }
    }

    /// From now on statements are only bound and planned.
    pub(crate) fn check_only(&mut self) {
        self.monitor().checks_only.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// As [`Session::register_table`], with the way to read the path.
    pub(crate) fn register_files(&mut self, name: &str, files: FileView) {
        self.engine().catalog.define(name, Definition::Files(files));
    }

    /// Shows the progress of each statement.
    pub(crate) fn monitor(&self) -> Arc<Monitor> {
        self.engine().monitor.clone()
    }

    pub(crate) fn table_names(&self) -> Vec<String> {
        self.engine().catalog.names().map(String::from).collect()
    }

    /// The columns of what could follow `FROM`, without running anything.
    pub(crate) fn columns_of(&self, table: &str) -> Result<Vec<Column>> {
        self.engine().columns_of(table)
    }
}
