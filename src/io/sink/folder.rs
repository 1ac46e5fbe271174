//! The sink that writes a folder: a file for each reducer, the manifest and `_SUCCESS`.
//!
//! Chunks arrive in the order of their files, so only one file is ever open.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::options::CopyOptions;
use super::part::{self, PartWriter, write_error};
use super::staging::{self, Staging};
use super::{Chunk, EmitChunk, Encoder, KeyRange, Layout, Sink, hive};
use crate::context::{Context, lock};
use crate::data::{Batch, Column, Scalar, Value};
use crate::error::{Error, Result};
use crate::io::format::{Block, BlockEncoder, Compression, FileFormat};
use crate::io::manifest::{self, Manifest, Part, PartFormat};

const SUCCESS: &str = "_SUCCESS";

pub fn open(options: &CopyOptions, columns: Vec<Column>, context: &Context) -> Result<Box<dyn Sink>> {
    let name = format!("'{}'", options.path);
    let failed = |cause: io::Error| write_error(&name, &cause);
    let target = staging::resolve(&options.path).map_err(failed)?;
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    if identity(&target).is_some_and(|found| Some(found) == identity(Path::new("."))) {
        return Err(Error::invalid(format!("{name} is the working directory, which a job cannot replace"))
            .with_hint("write to a folder inside it"));
    }
    let staging = Staging::claim(target, &name)?;
    is_earlier_output(staging.target(), options)?;
    fs::create_dir(staging.output()).map_err(failed)?;
    let stored = (0..columns.len()).filter(|at| !options.partition_by.contains(at)).collect();
    let (options, context) = (options.clone(), context.clone());
    Ok(Box::new(FolderSink { options, columns, stored, context, begun: OnceLock::new(), staging }))
}

/// Whether `folder` is an earlier job's, which this one may replace. It is an error if anything else is in the way.
fn is_earlier_output(folder: &Path, options: &CopyOptions) -> Result<bool> {
    let name = &options.path;
    let failed = |cause: io::Error| write_error(&format!("'{name}'"), &cause);
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => {}
        Ok(None) => return Ok(false),
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        Err(cause) if cause.kind() == ErrorKind::NotADirectory => {
            return Err(Error::invalid(format!("cannot write the folder '{name}': a file is in the way"))
                .with_hint("remove the file, or choose another path"));
        }
        Err(cause) => return Err(failed(cause)),
    }
    let obstacle = if !matches!(Manifest::read(folder), Ok(Some(_))) {
        format!("it has no {} that a job wrote", manifest::FILE_NAME)
    } else if let Some(stranger) = find_stranger(folder).map_err(failed)? {
        format!("it holds '{}', which no job wrote", stranger.display())
    } else if options.overwrite == Some(true) {
        return Ok(true);
    } else {
        return Err(Error::invalid(format!("the folder '{name}' is not empty: it holds an earlier job's output"))
            .with_hint("add the option OVERWRITE true to replace it, or choose another path"));
    };
    Err(Error::invalid(format!("the folder '{name}' is not empty, and OVERWRITE will not replace it: {obstacle}"))
        .with_hint("choose another path, or empty the folder yourself"))
}

/// Something in the folder that neither a job nor a tool's bookkeeping put there.
fn find_stranger(folder: &Path) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        let is_ours = ["part-r-", "part-m-"].iter().any(|start| name.starts_with(start))
            || [manifest::FILE_NAME, SUCCESS, ".DS_Store"].contains(&name.as_str());
        if kind.is_dir() && name.contains('=') {
            if let Some(stranger) = find_stranger(&entry.path())? {
                return Ok(Some(Path::new(&name).join(stranger)));
            }
        } else if !(kind.is_file() && is_ours) {
            return Ok(Some(name.into()));
        }
    }
    Ok(None)
}

struct FolderSink {
    options: CopyOptions,
    columns: Vec<Column>,
    /// The columns that go into the files.
    stored: Vec<usize>,
    context: Context,
    begun: OnceLock<Begun>,
    staging: Staging,
}

struct Begun {
    layout: Layout,
    format: Arc<dyn FileFormat>,
    /// The columns that hold the sort keys, if the encoders must note each file's first and last. The
    /// runtime knows them for each reducer, but under `PARTITION_BY` a reducer has many files.
    key_columns: Vec<usize>,
    files: Arc<Mutex<Files>>,
}

impl FolderSink {
    fn begun(&self) -> &Begun {
        self.begun.get().expect("the sink has begun")
    }

    fn manifest(&self, parts: Vec<Part>) -> Result<Manifest> {
        let layout = &self.begun().layout;
        let (format, compression, csv) = self.options.format.of_parts()?;
        let name = |at: usize| self.columns[at].name.clone();
        let sort_keys = layout.sort_keys.iter().map(|key| manifest::SortKey {
            expression: key.text.clone(),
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
            columns: self.columns.clone(),
            partition_by: self.options.partition_by.iter().map(|&at| name(at)).collect(),
            partitioner: layout.partitioner.clone(),
            reducers: layout.parts,
            sort_keys: sort_keys.collect(),
            rows: parts.iter().map(|part| part.rows).sum(),
            parts,
        })
    }

    /// Describes the parts, which are all written, and puts the folder in its place.
    fn publish(&self, parts: Vec<Part>) -> Result<()> {
        let failed = |cause: io::Error| write_error(&format!("'{}'", self.options.path), &cause);
        write_markers(&self.staging.output(), &self.manifest(parts)?).map_err(failed)?;
        self.context.check_cancelled()?;
        match self.staging.commit() {
            // Judged afresh, since another job or a person may have filled the folder meanwhile.
            Err(_) if is_earlier_output(self.staging.target(), &self.options)? => self.staging.exchange(),
            committed => committed,
        }
        .map_err(failed)
    }
}

fn write_markers(folder: &Path, manifest: &Manifest) -> io::Result<()> {
    let mut file = part::create_file(&folder.join(manifest::FILE_NAME))?;
    serde_json::to_writer_pretty(&mut file, manifest)?;
    file.write_all(b"\n")?;
    file.close()?;
    part::create_file(&folder.join(SUCCESS))?.close()
}

impl Sink for FolderSink {
    fn begin(&self, layout: &Layout) -> Result<()> {
        let partition_by = &self.options.partition_by;
        let varying = layout.sort_keys.iter().filter(|key| key.column.is_none_or(|at| !partition_by.contains(&at)));
        let stored_at = |column: usize| self.stored.iter().position(|&at| at == column);
        let sorted_by: Vec<_> = varying.map_while(|key| Some((stored_at(key.column?)?, key.order))).collect();
        let columns: Vec<_> = self.stored.iter().map(|&at| self.columns[at].clone()).collect();
        let format: Arc<dyn FileFormat> = self.options.format.open(&columns, &sorted_by, &self.context)?.into();

        let key_columns: Option<Vec<_>> = layout.sort_keys.iter().map(|key| key.column).collect();
        let key_columns = key_columns.filter(|_| !partition_by.is_empty()).unwrap_or_default();
        let files = Files {
            root: self.staging.output(),
            shown_root: self.options.path.trim_end_matches('/').into(),
            names: PartNames::new(&self.options, layout)?,
            format: format.clone(),
            writes_empty_parts: partition_by.is_empty(),
            open: None,
            parts: Vec::new(),
            context: self.context.clone(),
        };
        self.begun.get_or_init(|| Begun {
            layout: layout.clone(),
            format,
            key_columns,
            files: Arc::new(Mutex::new(files)),
        });
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(FolderEncoder { sink: self, blocks: self.begun().format.encoder(), stretch: None })
    }

    fn commit(&self, ranges: &[KeyRange]) -> Result<()> {
        let Begun { layout, files, .. } = self.begun();
        let mut files = lock(files);
        files.close_before(layout.parts)?;
        let mut parts = std::mem::take(&mut files.parts);
        if self.options.partition_by.is_empty() {
            parts.iter_mut().zip(ranges).for_each(|(part, range)| widen(part, range));
        }
        self.publish(parts)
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
    root: PathBuf,
    /// What errors call `root`.
    shown_root: String,
    names: PartNames,
    format: Arc<dyn FileFormat>,
    writes_empty_parts: bool,
    open: Option<(Place, PartWriter)>,
    parts: Vec<Part>,
    context: Context,
}

impl Files {
    fn append(&mut self, place: Place, block: Block) -> Result<()> {
        let open = match self.open.take_if(|(open, _)| *open == place) {
            Some(open) => open,
            None => {
                self.close_before(place.reducer)?;
                (place.clone(), self.create(&place)?)
            }
        };
        self.open.insert(open).1.append(block)
    }

    /// Closes the open file, and writes those of the reducers before this one that had no rows.
    fn close_before(&mut self, reducer: usize) -> Result<()> {
        if let Some((_, writer)) = self.open.take() {
            self.close(writer)?;
        }
        while self.writes_empty_parts && self.parts.len() < reducer {
            self.context.check_cancelled()?;
            let writer = self.create(&Place { folders: "".into(), reducer: self.parts.len() })?;
            self.close(writer)?;
        }
        Ok(())
    }

    fn create(&mut self, place: &Place) -> Result<PartWriter> {
        let path = self.names.of(place);
        let name = format!("'{}/{path}'", self.shown_root);
        let failed = |cause: io::Error| write_error(&name, &cause);
        // One level at a time, so that a root that was discarded is not made again.
        for (end, _) in place.folders.match_indices('/') {
            match fs::create_dir(self.root.join(&place.folders[..end])) {
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(failed(cause)),
                _ => {}
            }
        }
        let outlet = part::create_file(&self.root.join(&path)).map_err(failed)?;
        self.parts.push(Part { path, reducer: place.reducer, rows: 0, bytes: 0, first_key: vec![], last_key: vec![] });
        PartWriter::new(&*self.format, outlet, name)
    }

    fn close(&mut self, writer: PartWriter) -> Result<()> {
        let written = writer.finish()?;
        if let Some(part) = self.parts.last_mut() {
            (part.rows, part.bytes) = (written.rows, written.bytes);
        }
        Ok(())
    }
}

struct FolderEncoder<'a> {
    sink: &'a FolderSink,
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
        let FolderSink { options, columns, stored, .. } = self.sink;
        let Begun { files, key_columns, .. } = self.sink.begun();
        let key = |row: usize| {
            let scalar = |&at: &usize| Scalar::new(Value::at(&batch.columns[at], row), columns[at].data_type.clone());
            key_columns.iter().map(scalar).collect()
        };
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
