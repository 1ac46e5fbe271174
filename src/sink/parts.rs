//! Turns rows into a folder's files: one for each reducer, and under `PARTITION_BY`, for each value.
//!
//! Chunks arrive in the order of their files, so only one file is ever open.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use super::options::CopyOptions;
use super::part::PartWriter;
use super::protocol::{Chunk, EmitChunk, Encoder, KeyRange, Layout};
use crate::context::{Context, lock};
use crate::data::{Batch, Column};
use crate::dataset::committer::Workspace;
use crate::dataset::hive;
use crate::dataset::manifest::{self, Manifest, Part, PartFormat};
use crate::error::{Error, Result};
use crate::format::writer::{Block, BlockEncoder, Compression, FileFormat};
use crate::storage::output::write_error;

pub struct Parts {
    pub options: CopyOptions,
    pub columns: Vec<Column>,
    /// The columns that go into the files.
    stored: Vec<usize>,
    context: Context,
    begun: OnceLock<Begun>,
    workspace: Arc<dyn Workspace>,
}

struct Begun {
    layout: Layout,
    format: Arc<dyn FileFormat>,
    /// The columns that hold the sort keys, if the encoders must note each file's first and last. The
    /// runtime knows them for each reducer, but under `PARTITION_BY` a reducer has many files.
    key_columns: Vec<usize>,
    files: Arc<Mutex<Files>>,
}

impl Parts {
    pub fn new(options: &CopyOptions, columns: Vec<Column>, workspace: Arc<dyn Workspace>, context: &Context) -> Self {
        let stored = (0..columns.len()).filter(|at| !options.partition_by.contains(at)).collect();
        Self { options: options.clone(), columns, stored, context: context.clone(), begun: OnceLock::new(), workspace }
    }

    pub fn begin(&self, layout: &Layout) -> Result<()> {
        let partition_by = &self.options.partition_by;
        let varying = layout.sort_keys.iter().filter(|key| key.column.is_none_or(|at| !partition_by.contains(&at)));
        let stored_at = |column: usize| self.stored.iter().position(|&at| at == column);
        let sorted_by: Vec<_> = varying.map_while(|key| Some((stored_at(key.column?)?, key.order))).collect();
        let columns: Vec<_> = self.stored.iter().map(|&at| self.columns[at].clone()).collect();
        let format: Arc<dyn FileFormat> = self.options.format.open(&columns, &sorted_by, &self.context)?.into();

        let key_columns: Option<Vec<_>> = layout.sort_keys.iter().map(|key| key.column).collect();
        let key_columns = key_columns.filter(|_| !partition_by.is_empty()).unwrap_or_default();
        let files = Files {
            workspace: self.workspace.clone(),
            shown_root: self.options.path.trim_end_matches('/').into(),
            names: PartNames::new(&self.options, layout)?,
            format: format.clone(),
            open: None,
            parts: Vec::new(),
        };
        self.begun.get_or_init(|| Begun {
            layout: layout.clone(),
            format,
            key_columns,
            files: Arc::new(Mutex::new(files)),
        });
        Ok(())
    }

    fn begun(&self) -> &Begun {
        self.begun.get().expect("the sink has begun")
    }

    pub fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(FolderEncoder { sink: self, blocks: self.begun().format.encoder(), stretch: None })
    }

    /// Closes the last file, and describes those that have rows. `ranges` goes by reducer.
    pub fn finish(&self, ranges: &[KeyRange]) -> Result<Vec<Part>> {
        let mut parts = lock(&self.begun().files).finish()?;
        for part in parts.iter_mut().filter(|_| self.options.partition_by.is_empty()) {
            ranges.get(part.reducer).into_iter().for_each(|range| widen(part, range));
        }
        Ok(parts)
    }

    /// Describes the whole folder, after writing a file for each reducer that has none among `parts`.
    pub fn manifest(&self, mut parts: Vec<Part>) -> Result<Manifest> {
        let Begun { layout, files, .. } = self.begun();
        let mut paths = HashSet::new();
        if let Some(twice) = parts.iter().find(|part| !paths.insert(&part.path)) {
            return Err(Error::internal(format!("'{}' was written twice", twice.path)));
        }
        if self.options.partition_by.is_empty() {
            let (mut files, written) = (lock(files), parts.iter().map(|part| part.reducer).collect::<HashSet<_>>());
            for reducer in (0..layout.parts).filter(|reducer| !written.contains(reducer)) {
                self.context.check_cancelled()?;
                files.open(Place { folders: "".into(), reducer })?;
            }
            parts.extend(files.finish()?);
            parts.sort_by_key(|part| part.reducer);
        }
        let (format, compression, csv) = self.options.format.of_parts()?;
        let name = |at: usize| self.columns[at].name.clone();
        let sort_keys = layout.sort_keys.iter().map(|key| manifest::SortKey {
            expression: key.column.map_or_else(|| key.text.clone(), name),
            column: key.column.map(name),
            descending: key.order.descending,
            nulls_first: key.order.nulls_first,
        });
        Ok(Manifest {
            version: manifest::VERSION,
            created_by: concat!("mrsql ", env!("CARGO_PKG_VERSION")).into(),
            format,
            compression,
            csv: csv.cloned(),
            columns: manifest::stored_columns(&self.columns, format),
            partition_by: self.options.partition_by.iter().map(|&at| name(at)).collect(),
            partitioner: layout.partitioner.clone(),
            reducers: layout.parts,
            sort_keys: sort_keys.collect(),
            rows: parts.iter().map(|part| part.rows).sum(),
            parts,
        })
    }
}

/// Records that the part's rows so far end with those of `range`.
fn widen(part: &mut Part, range: &KeyRange) {
    if part.first_key.is_empty() {
        part.first_key = manifest::key_values(&range.first);
    }
    part.last_key = manifest::key_values(&range.last);
}

/// Hadoop's names, such as `part-r-00000.csv.gz`.
struct PartNames {
    phase: char,
    /// Enough that the names sort as their numbers do.
    digits: usize,
    extension: String,
}

impl PartNames {
    fn new(options: &CopyOptions, layout: &Layout) -> Result<Self> {
        let (format, compression, _) = options.format.of_parts()?;
        let extension = match format {
            PartFormat::Parquet => ".parquet",
            PartFormat::Csv => ".csv",
            PartFormat::Json => ".jsonl",
            PartFormat::Text => "",
        };
        let packed = match compression {
            _ if format == PartFormat::Parquet => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
            _ => "",
        };
        Ok(Self {
            phase: if layout.partitioner == "none" { 'm' } else { 'r' },
            digits: layout.parts.saturating_sub(1).to_string().len().max(5),
            extension: [extension, packed].concat(),
        })
    }

    fn of(&self, place: &Place) -> String {
        format!("{}part-{}-{:03$}{4}", place.folders, self.phase, place.reducer, self.digits, self.extension)
    }
}

/// Which file some rows belong to.
#[derive(Clone, PartialEq)]
struct Place {
    /// Those of `PARTITION_BY`, each with its `/`.
    folders: Arc<str>,
    reducer: usize,
}

/// The parts so far. The last may still be open.
struct Files {
    workspace: Arc<dyn Workspace>,
    /// What errors call the folder.
    shown_root: String,
    names: PartNames,
    format: Arc<dyn FileFormat>,
    open: Option<(Place, PartWriter)>,
    parts: Vec<Part>,
}

impl Files {
    fn append(&mut self, place: Place, block: Block) -> Result<()> {
        match &mut self.open {
            Some((open, writer)) if *open == place => writer.append(block),
            _ => self.open(place)?.append(block),
        }
    }

    /// Closes the open file, and starts the next.
    fn open(&mut self, place: Place) -> Result<&mut PartWriter> {
        self.close()?;
        let path = self.names.of(&place);
        let name = format!("'{}/{path}'", self.shown_root);
        let outlet = self.workspace.create(&path).map_err(|cause| write_error(&name, &cause))?;
        self.parts.push(Part { path, reducer: place.reducer, rows: 0, bytes: 0, first_key: vec![], last_key: vec![] });
        Ok(&mut self.open.insert((place, PartWriter::new(&*self.format, outlet, name)?)).1)
    }

    fn close(&mut self) -> Result<()> {
        if let Some(((_, writer), part)) = self.open.take().zip(self.parts.last_mut()) {
            let written = writer.finish()?;
            (part.rows, part.bytes) = (written.rows, written.bytes);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<Part>> {
        self.close().map(|()| std::mem::take(&mut self.parts))
    }
}

struct FolderEncoder<'a> {
    sink: &'a Parts,
    blocks: Box<dyn BlockEncoder + 'a>,
    /// The file and the keys of the rows since the last flush.
    stretch: Option<(Place, KeyRange)>,
}

fn chunk(files: &Arc<Mutex<Files>>, place: &Place, block: Block) -> Chunk {
    let (files, place) = (files.clone(), place.clone());
    Chunk { bytes: block.held_bytes(), write: Box::new(move || lock(&files).append(place, block)) }
}

impl Encoder for FolderEncoder<'_> {
    fn push(&mut self, reducer: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        let Parts { options, columns, stored, .. } = self.sink;
        let Begun { files, key_columns, .. } = self.sink.begun();
        let key =
            |row: usize| KeyRange::key(key_columns.iter().map(|&at| (&batch.columns[at], &columns[at].data_type)), row);
        for rows in hive::stretches(&batch, &options.partition_by)?.into_iter().filter(|rows| !rows.is_empty()) {
            let place =
                Place { folders: hive::path(&batch, rows.start, &options.partition_by, columns)?.into(), reducer };
            if self.stretch.as_ref().is_some_and(|(open, _)| *open != place) {
                self.flush(emit)?;
            }
            let (place, keys) =
                self.stretch.get_or_insert_with(|| (place, KeyRange { first: key(rows.start), last: Vec::new() }));
            keys.last = key(rows.end - 1);
            let rows = batch.select(stored).slice(rows.start, rows.len());
            self.blocks.push(rows, &mut |block| emit(chunk(files, place, block)))?;
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut EmitChunk) -> Result<()> {
        let Some((place, keys)) = self.stretch.take() else { return Ok(()) };
        let files = self.sink.begun().files.clone();
        self.blocks.flush(&mut |block| emit(chunk(&files, &place, block)))?;
        if keys.first.is_empty() {
            return Ok(());
        }
        let write = move || {
            lock(&files).parts.last_mut().into_iter().for_each(|part| widen(part, &keys));
            Ok(())
        };
        emit(Chunk { bytes: 0, write: Box::new(write) })
    }
}
