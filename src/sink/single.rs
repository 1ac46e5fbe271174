//! The sink that writes all parts as one stream of bytes: to a file, a device or standard output.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::columns::with_unique_names;
use super::options::{CopyOptions, OutputFormat};
use super::part::PartWriter;
use super::protocol::{Chunk, EmitChunk, Encoder, KeyRange, Layout, Sink};
use crate::context::{Context, lock};
use crate::data::{Batch, Column};
use crate::dataset::Mode;
use crate::error::{Error, Result};
use crate::format::text::encode::{CsvDialect, Syntax, TextOptions};
use crate::format::writer::{Block, BlockEncoder, Compression, FileFormat};
use crate::memory::MIB;
use crate::storage::output::{self, Commit, Outlet, write_error};
use crate::storage::staging::{self, Replacing, Staging};

const HELD_BACK_BYTES: usize = MIB;

/// A format for standard output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamFormat {
    Csv,
    Tsv,
    /// One array of objects.
    Json,
    Ndjson,
    Markdown,
    /// The values between tabs, with no header, quotes or escapes.
    Raw,
}

/// A sink over standard output, or what stands for it. A closed pipe gives [`Error::closed`].
pub fn stream(
    out: Box<dyn Write + Send>,
    format: StreamFormat,
    header: bool,
    columns: &[Column],
    context: &Context,
) -> Result<Box<dyn Sink>> {
    let syntax = match format {
        StreamFormat::Csv => Syntax::delimited(CsvDialect::csv(",", header)),
        StreamFormat::Tsv => Syntax::delimited(CsvDialect::csv("\t", header)),
        StreamFormat::Json => Syntax::Json { array: true },
        StreamFormat::Ndjson => Syntax::Json { array: false },
        StreamFormat::Markdown => Syntax::Markdown { header },
        StreamFormat::Raw => Syntax::Delimited {
            dialect: CsvDialect { null: String::new(), ..CsvDialect::hadoop_text() },
            crlf: false,
            force_quote: Vec::new(),
            verbatim: columns.iter().map(|column| column.name.clone()).collect(),
        },
    };
    let columns = if let Syntax::Json { .. } = syntax { with_unique_names(columns) } else { columns.to_vec() };
    let format = OutputFormat::Text(TextOptions { syntax, compression: Compression::None, level: None });
    let sink = SingleSink::new("to standard output".into(), format, columns, context);
    Ok(sink.in_place(Box::new(move || Ok(out))))
}

/// The sink of a `COPY` to one file.
pub fn open(options: &CopyOptions, columns: Vec<Column>, context: &Context) -> Result<Box<dyn Sink>> {
    let mut sink = SingleSink::new(format!("'{}'", options.path), options.format.clone(), columns, context);
    let (failed, may_replace) = (|cause: io::Error| write_error(&sink.name, &cause), options.mode != Mode::Create);
    #[cfg(feature = "s3")]
    if crate::storage::s3::is_address(&options.path) {
        let (outlet, commit) =
            crate::storage::s3::claim_file(crate::storage::s3::Address::parse(&options.path)?, may_replace, context)?;
        return Ok(Box::new(SingleSink { outlet: Mutex::new(Some(outlet)), commit: Some(commit), ..sink }));
    }
    if matches!(options.path.as_str(), "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") {
        // Opened anew, a redirected output would have a position of its own, and later rows would overwrite these.
        let out = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(failed)?);
        return Ok(sink.in_place(Box::new(move || Ok(Box::new(out)))));
    }
    let path = staging::resolve(&options.path).map_err(failed)?;
    match path.metadata() {
        Ok(found) if found.is_dir() => {
            return Err(Error::invalid(format!("{} is a folder", sink.name))
                .with_hint("name a file, or end the path with / to write a folder of parts"));
        }
        Ok(found) if !found.is_file() || staging::is_descriptor(&path) => {
            return Ok(sink.in_place(Box::new(move || Ok(Box::new(File::options().append(true).open(path)?)))));
        }
        Ok(_) if !may_replace => {
            return Err(Error::invalid(format!("{} exists, and OVERWRITE is false", sink.name)));
        }
        // A rename asks only the folder, so ask the file itself whether it may be changed.
        Ok(_) => rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).map_err(|cause| failed(cause.into()))?,
        Err(_) => {}
    }
    if let Some(folder) = path.parent().filter(|folder| !Path::is_dir(folder)) {
        return Err(Error::invalid(format!("cannot write {}: there is no folder '{}'", sink.name, folder.display()))
            .with_hint("create the folder first"));
    }
    let staging = Staging::claim(&path, &sink.name)?;
    sink.outlet = Mutex::new(Some(output::create_file(&staging.output()).map_err(failed)?));
    let replacing = if may_replace { Replacing::FileOrEmptyFolder } else { Replacing::Nothing };
    let (name, context) = (sink.name.clone(), context.clone());
    let commit = move || staging.commit(&path, replacing, &context).map_err(|cause| write_error(&name, &cause));
    sink.commit = Some(Box::new(commit));
    Ok(Box::new(sink))
}

struct SingleSink {
    /// What errors call the output.
    name: String,
    options: OutputFormat,
    columns: Vec<Column>,
    context: Context,
    /// Until the job begins.
    outlet: Mutex<Option<Box<dyn Outlet>>>,
    format: OnceLock<Arc<dyn FileFormat>>,
    writer: Arc<Mutex<Option<PartWriter>>>,
    /// None for output that is written in place.
    commit: Option<Commit>,
    has_left: Arc<AtomicBool>,
}

impl SingleSink {
    fn new(name: String, options: OutputFormat, columns: Vec<Column>, context: &Context) -> Self {
        Self {
            name,
            options,
            columns,
            context: context.clone(),
            outlet: Mutex::default(),
            format: OnceLock::new(),
            writer: Arc::default(),
            commit: None,
            has_left: Arc::default(),
        }
    }

    fn in_place(self, open: Opener) -> Box<dyn Sink> {
        let outlet = HeldBack { held: Vec::new(), open: Some(open), out: None, has_left: self.has_left.clone() };
        Box::new(Self { outlet: Mutex::new(Some(Box::new(outlet))), ..self })
    }
}

impl Sink for SingleSink {
    fn begin(&self, layout: &Layout) -> Result<()> {
        // Sorted parts make a sorted file only if they are ranges.
        let keys = if layout.parts <= 1 || layout.partitioner == "range" { &layout.sort_keys[..] } else { &[] };
        let sorted_by: Vec<_> = keys.iter().map_while(|key| Some((key.column?, key.order))).collect();
        let format: Arc<dyn FileFormat> = self.options.open(&self.columns, &sorted_by, &self.context)?.into();
        let outlet = lock(&self.outlet).take().ok_or_else(|| Error::internal("a sink was begun twice"))?;
        *lock(&self.writer) = Some(PartWriter::new(format.clone(), outlet, &self.name)?);
        self.format.get_or_init(|| format);
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        let blocks = self.format.get().expect("the sink has begun").encoder();
        Box::new(SingleEncoder { writer: &self.writer, blocks })
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        lock(&self.writer).take().ok_or_else(not_open)?.finish()?;
        self.context.check_cancelled()?;
        self.commit.as_ref().map_or(Ok(()), |commit| commit())
    }

    fn can_restart(&self) -> bool {
        !self.has_left.load(Relaxed)
    }
}

fn not_open() -> Error {
    Error::internal("the output is not open")
}

struct SingleEncoder<'a> {
    writer: &'a Arc<Mutex<Option<PartWriter>>>,
    blocks: Box<dyn BlockEncoder + 'a>,
}

fn chunk(writer: &Arc<Mutex<Option<PartWriter>>>, block: Block) -> Chunk {
    let (bytes, writer) = (block.held_bytes(), writer.clone());
    Chunk::reserving(bytes, move || lock(&writer).as_mut().ok_or_else(not_open)?.append(block))
}

impl Encoder for SingleEncoder<'_> {
    fn push(&mut self, _: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        self.blocks.push(batch, &mut |block| emit(chunk(self.writer, block)))
    }

    fn flush(&mut self, emit: &mut EmitChunk) -> Result<()> {
        self.blocks.flush(&mut |block| emit(chunk(self.writer, block)))
    }
}

type Opener = Box<dyn FnOnce() -> io::Result<Box<dyn Write + Send>> + Send>;

/// Output that cannot be taken back. Its start waits here, so that a query with a small result can
/// still start again or fail without a trace. Even the opening waits: closing a named pipe ends its reader.
struct HeldBack {
    held: Vec<u8>,
    open: Option<Opener>,
    out: Option<Box<dyn Write + Send>>,
    has_left: Arc<AtomicBool>,
}

impl HeldBack {
    fn release(&mut self) -> io::Result<&mut Box<dyn Write + Send>> {
        if let Some(open) = self.open.take() {
            self.has_left.store(true, Relaxed);
            self.out.insert(open()?).write_all(&std::mem::take(&mut self.held))?;
        }
        self.out.as_mut().ok_or_else(|| io::Error::other("it could not be opened"))
    }
}

impl Write for HeldBack {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.open.is_some() && self.held.len() + bytes.len() <= HELD_BACK_BYTES {
            return self.held.write(bytes);
        }
        self.release()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Outlet for HeldBack {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.release()?.flush()
    }
}
