//! What a job's files hold and are called, given the folder that they join.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::columns::with_unique_names;
use super::foreign;
use super::options::{CopyOptions, OutputFormat};
use super::protocol::Layout;
use crate::context::Context;
use crate::data::{Batch, Column, Scalar, Value, types};
use crate::dataset::existing::Existing;
use crate::dataset::manifest::{self, Manifest, Part, PartFormat, Schema};
use crate::dataset::names::FileNames;
use crate::dataset::{self, hive};
use crate::error::{Error, Result};
use crate::expr::format;
use crate::format::opening::extension;
use crate::format::text::encode::{Syntax, TextOptions};
use crate::format::writer::Compression;

/// Every process of a job has the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub options: CopyOptions,
    /// The query's.
    pub columns: Vec<Column>,
    /// Those that go into the files.
    pub stored: Vec<usize>,
    /// If the job writes straight to a partition of a larger folder, the keys in its path.
    outer_keys: Vec<Column>,
    /// The columns whose value the path gives, with that value as it is written there.
    fixed: Vec<(usize, Option<String>)>,
    pub names: FileNames,
}

impl Description {
    /// Fails if such files cannot join the `existing` ones.
    pub fn new(options: &CopyOptions, columns: &[Column], existing: &Existing, context: &Context) -> Result<Self> {
        let (mut options, mut columns) = (options.clone(), with_unique_names(columns));
        let joins = options.mode.is_incremental() || !existing.partition.is_empty();
        let manifest = existing.binding_manifest().filter(|_| joins);
        let is_foreign = joins && existing.is_foreign();
        let mut known: Vec<_> = manifest.iter().flat_map(|it| &it.columns).map(|column| column.name.clone()).collect();
        known.extend(
            existing.parts().take(usize::from(is_foreign)).flat_map(|entry| hive::keys(&entry.path)).map(|key| key.0),
        );
        for column in &mut columns {
            if let Some(name) = known.iter().find(|name| name.eq_ignore_ascii_case(&column.name)) {
                options.format.rename_column(&column.name, name);
                column.name.clone_from(name);
            }
        }

        let own_path = format!("{}/", options.path.trim_end_matches('/'));
        let partition = if is_foreign { hive::split_partitions(&own_path).1 } else { &existing.partition };
        let (mut outer_keys, mut fixed) = (Vec::new(), Vec::new());
        for (key, text) in hive::keys(partition) {
            let at = columns.iter().position(|column| column.name.eq_ignore_ascii_case(&key));
            if at.is_some_and(|at| options.partition_by.contains(&at)) {
                return Err(Error::invalid(format!("\"{key}\" is both in the path and in PARTITION_BY"))
                    .with_hint("write to the folder above, or leave it out of PARTITION_BY"));
            }
            fixed.extend(at.map(|at| (at, text)));
            outer_keys.extend(manifest.map(|it| it.column(&key).cloned().unwrap_or(Column::new(key, types::TEXT))));
        }
        let is_key = |at: &usize| options.partition_by.contains(at) || fixed.iter().any(|key| key.0 == *at);
        let stored: Vec<_> = (0..columns.len()).filter(|at| options.stores_keys || !is_key(at)).collect();
        if stored.is_empty() {
            return Err(Error::invalid("every column is a partition key, which leaves none for the files")
                .with_hint("select another column, or give WRITE_PARTITION_COLUMNS"));
        }

        let extension = file_extension(&options, existing.parts().next().filter(|_| joins).map(|entry| entry.name()))?;
        let names = FileNames::new(options.pattern.as_deref(), extension, options.mode, options.file_bytes.is_some());
        let description = Self { options, columns, stored, outer_keys, fixed, names };
        let job = description.manifest(&Layout::default(), Vec::new())?;
        dataset::admit(&description.options.target(), existing, &job)?;
        if is_foreign {
            foreign::check(&description.options, existing, &job, context)?;
        }
        let mut known = manifest.iter().flat_map(|manifest| &manifest.columns);
        if let Some(Column { name, .. }) = known.find(|known| job.column(&known.name).is_none()) {
            let path = &description.options.path;
            context.notice(format!(
                "'{path}' has a column \"{name}\" that the query lacks, so it is NULL in the new rows"
            ));
        }
        let has_more_digits = |data_type: &DataType| {
            data_type.is_numeric() && !data_type.is_floating() && data_type.primitive_width() > Some(4)
        };
        for known in manifest.iter().flat_map(|manifest| &manifest.columns) {
            if job
                .column(&known.name)
                .is_some_and(|new| new.data_type.is_floating() && has_more_digits(&known.data_type))
            {
                context.notice(format!(
                    "column \"{}\" of '{}' widens from {} to DOUBLE, and is read as text if that would change a value; cast it in the query to keep its type",
                    known.name, description.options.path, types::name(&known.data_type)
                ));
            }
        }
        Ok(description)
    }

    pub fn stored_columns(&self) -> Vec<Column> {
        self.stored.iter().map(|&at| self.columns[at].clone()).collect()
    }

    /// Fails if a row does not belong in the partition that the job writes straight to.
    pub fn check_fixed_keys(&self, batch: &Batch) -> Result<()> {
        for (at, text) in &self.fixed {
            let Column { name, data_type } = &self.columns[*at];
            let wanted = hive::value(text.as_deref(), data_type);
            let mut values =
                hive::stretches(batch, &[*at])?.into_iter().map(|rows| Value::at(&batch.columns[*at], rows.start));
            if let Some(value) = values.find(|value| Some(value) != wanted.as_ref()) {
                let (path, value) = (&self.options.path, format::scalar(&Scalar::new(value, data_type.clone())));
                return Err(Error::data(format!(
                    "a row whose \"{name}\" is '{}' does not belong in '{path}'",
                    value.escape_debug()
                ))
                .with_hint(format!("write to the folder above it with PARTITION_BY ({name})")));
            }
        }
        Ok(())
    }

    /// Describes the job's parts as if nothing else were in the folder.
    pub fn manifest(&self, layout: &Layout, parts: Vec<Part>) -> Result<Manifest> {
        let (format, compression, csv) = self.options.format.of_parts()?;
        let name = |at: usize| self.columns[at].name.clone();
        let sort_keys = layout.sort_keys.iter().map(|key| manifest::SortKey {
            expression: key.column.map_or_else(|| key.text.clone(), name),
            column: key.column.map(name),
            descending: key.order.descending,
            nulls_first: key.order.nulls_first,
        });
        let job = manifest::Job {
            schema: 0,
            partitioner: layout.partitioner.clone(),
            reducers: layout.parts,
            hash: layout.hashed_by.as_ref().map(|by| manifest::Hash {
                function: by.function.clone(),
                columns: by.columns.iter().map(|&at| name(at)).collect(),
            }),
            sort_keys: sort_keys.collect(),
            split_ties: self.options.split_ties,
        };
        let mut columns = manifest::stored_columns(&self.columns, format);
        columns
            .extend(self.outer_keys.iter().filter(|key| self.columns.iter().all(|own| own.name != key.name)).cloned());
        let outer_keys = self.outer_keys.iter().map(|key| key.name.clone());
        let mut manifest = Manifest {
            version: 0,
            created_by: String::new(),
            format,
            compression,
            csv: csv.cloned(),
            columns,
            partition_by: outer_keys.chain(self.options.partition_by.iter().map(|&at| name(at))).collect(),
            partitioner: String::new(),
            reducers: 0,
            sort_keys: Vec::new(),
            rows: 0,
            schemas: vec![Schema(manifest::stored_columns(&self.stored_columns(), format))],
            jobs: vec![job],
            parts,
        };
        manifest.summarize();
        Ok(manifest)
    }
}

impl OutputFormat {
    fn rename_column(&mut self, from: &str, to: &str) {
        let names = match self {
            Self::Parquet(options) => &mut options.bloom_columns,
            Self::Text(TextOptions { syntax: Syntax::Delimited { force_quote, .. }, .. }) => force_quote,
            Self::Text(_) => return,
        };
        names.iter_mut().filter(|name| *name == from).for_each(|name| *name = to.into());
    }
}

/// That of a `neighbour` in the same format, so that a wildcard finds both. A pattern gets DuckDB's.
fn file_extension(options: &CopyOptions, neighbour: Option<&str>) -> Result<String> {
    let (format, compression, _) = options.format.of_parts()?;
    let usual = match format {
        PartFormat::Parquet => ".parquet",
        PartFormat::Csv => ".csv",
        PartFormat::Json if options.pattern.is_some() => ".json",
        PartFormat::Json => ".jsonl",
        PartFormat::Text => "",
    };
    let packed = match compression {
        _ if format == PartFormat::Parquet => "",
        Compression::Gzip => ".gz",
        Compression::Zstd => ".zst",
        _ => "",
    };
    let shared =
        neighbour.map(extension).filter(|found| PartFormat::of_extension(found).is_some_and(|it| it.is_like(format)));
    Ok(shared.map_or(usual.into(), |shared| format!(".{shared}")) + packed)
}
