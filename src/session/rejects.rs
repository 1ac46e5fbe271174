//! Adds the rows that `store_rejects` kept to the session's tables of rejects.

use std::sync::Arc;

use arrow::datatypes::DataType::UInt64;

use super::engine::Engine;
use crate::context::{Context, lock};
use crate::data::types::TEXT;
use crate::data::{Column, Value};
use crate::error::{Error, Result};
use crate::rejects::Rejects;
use crate::spill::spool::Spool;
use crate::sql::Definition;
use crate::table::{SessionTable, batch_of};

fn number(number: impl TryInto<i128>) -> Value {
    number.try_into().map_or(Value::Null, Value::Integer)
}

impl Engine {
    pub(super) fn store_rejects(&mut self, context: &Context) -> Result<()> {
        let mut scans: Vec<Rejects> = std::mem::take(&mut lock(&self.monitor.rejects));
        // A statement may scan a table twice.
        scans.dedup_by(|one, other| one.files == other.files && one.rows == other.rows);
        for Rejects { tables, files, rows } in scans {
            let columns = [("scan_id", UInt64), ("file_id", UInt64), ("file_path", TEXT)];
            // The table of scans only grows, so its length names a scan.
            let scan = self.add_rows(&tables.scans, &columns, context, |known| {
                files
                    .into_iter()
                    .enumerate()
                    .map(|(file, path)| vec![number(known), number(file), Value::Text(path)])
                    .collect()
            })?;
            let columns = [
                ("scan_id", UInt64),
                ("file_id", UInt64),
                ("line", UInt64),
                ("column_idx", UInt64),
                ("column_name", TEXT),
                ("error_type", TEXT),
                ("csv_line", TEXT),
                ("error_message", TEXT),
            ];
            let rows = rows.into_iter().map(|reject| {
                let (position, name) =
                    reject.column.map_or((Value::Null, Value::Null), |(at, name)| (number(at), Value::Text(name)));
                let texts = [reject.kind.into(), reject.text, reject.message].map(Value::Text);
                [number(scan), number(reject.file), number(reject.place), position, name]
                    .into_iter()
                    .chain(texts)
                    .collect()
            });
            self.add_rows(&tables.errors, &columns, context, |_| rows.collect())?;
        }
        Ok(())
    }

    /// Makes the table if there is none. `rows` is told how many it had, which is also the result.
    fn add_rows(
        &mut self,
        name: &str,
        columns: &[(&str, arrow::datatypes::DataType)],
        context: &Context,
        rows: impl FnOnce(usize) -> Vec<Vec<Value>>,
    ) -> Result<usize> {
        let columns: Vec<_> = columns.iter().map(|(name, data_type)| Column::new(*name, data_type.clone())).collect();
        let spool = match self.catalog.definition(name) {
            None => Spool::new(context, 0),
            Some(Definition::Table(table))
                if table.columns() == columns
                    && let Some(rows) = SessionTable::rows_of(&**table) =>
            {
                rows.clone()
            }
            Some(_) => {
                return Err(Error::invalid(format!(
                    "cannot store rejects in {name}, which is a table of another kind"
                ))
                .with_hint("name another with rejects_table or rejects_scan"));
            }
        };
        let (known, mut spool) = (spool.rows(), self.with_room(spool, context));
        rows(known).chunks(context.budget.batch_rows()).try_for_each(|rows| spool.push(batch_of(rows, &columns)?))?;
        self.catalog.define(name, Definition::Table(Arc::new(SessionTable::new(name, columns, spool))));
        Ok(known)
    }
}
