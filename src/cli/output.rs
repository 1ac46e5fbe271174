//! Where the command's rows go, and in which format.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;

use super::ipc::IpcStream;
use super::progress::Progress;
use super::screen::{Screen, harmless, harmless_lines};
use super::table::{Look, Table};
use crate::context::Context;
use crate::data::Column;
use crate::error::{Error, Result};
use crate::session::{ConsumerSink, Destination};
use crate::sink::{self, Sink, StreamFormat};

const DEFAULT_MAX_ROWS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    #[value(alias = "jsonl")]
    Ndjson,
    Markdown,
    Line,
    Raw,
    Arrow,
}

/// The user's choices about results.
pub struct Output {
    /// `None` lets the target decide.
    pub format: Option<Format>,
    pub header: bool,
    /// The most rows of a table on a terminal.
    pub max_rows: Option<usize>,
    /// From `.output`.
    pub redirect: Option<Target>,
    /// From `.once`.
    pub once: Option<Target>,
    stdout: Target,
}

/// An open file, pipe or terminal. It is unbuffered, since sinks write large blocks.
#[derive(Clone)]
pub struct Target {
    file: Arc<File>,
    /// For a file that `.output` or `.once` names, the format that its extension stands for.
    named_format: Option<Format>,
}

impl Target {
    pub fn create(path: &Path) -> Result<Self> {
        let format = match path.extension().and_then(|extension| extension.to_str()).unwrap_or("") {
            "parquet" | "gz" | "zst" => {
                let hint = format!("use COPY (…) TO '{}'", path.display());
                return Err(Error::invalid("results can only be sent to a plain text file").with_hint(hint));
            }
            "md" => Format::Markdown,
            extension => Format::from_str(extension, true).unwrap_or(Format::Csv),
        };
        let file = File::create(path).map_err(|cause| Error::io(format!("create '{}'", path.display()), &cause))?;
        Ok(Self { file: Arc::new(file), named_format: Some(format) })
    }

    fn screen(&self) -> Screen {
        if self.named_format.is_none() { Screen::stdout() } else { Screen::default() }
    }
}

impl Output {
    pub fn new(format: Option<Format>, header: bool) -> Result<Self> {
        let stdout = std::io::stdout().as_fd().try_clone_to_owned().map_err(write_error)?;
        let stdout = Target { file: Arc::new(stdout.into()), named_format: None };
        Ok(Self { format, header, max_rows: Some(DEFAULT_MAX_ROWS), redirect: None, once: None, stdout })
    }

    fn target(&self) -> &Target {
        self.once.as_ref().or(self.redirect.as_ref()).unwrap_or(&self.stdout)
    }

    /// The format of the next result.
    pub fn format(&self) -> Format {
        let by_screen = if Screen::stdout().width.is_some() { Format::Table } else { Format::Csv };
        self.format.or(self.target().named_format).unwrap_or(by_screen)
    }

    /// The way out for one statement.
    pub fn printer(&self, progress: Progress) -> Printer {
        let (target, format) = (self.target(), self.format());
        let screen = target.screen();
        let look = Look {
            screen,
            field_per_line: format == Format::Line,
            header: self.header,
            max_rows: screen.width.and(self.max_rows),
        };
        // Rows in a pipe may reach the same terminal, through a pager.
        let is_file = target.file.metadata().is_ok_and(|metadata| metadata.is_file());
        let writer = Writer { file: target.file.clone(), progress: (!is_file).then_some(progress) };
        Printer { writer, format, look, used: false }
    }
}

pub struct Printer {
    writer: Writer,
    format: Format,
    look: Look,
    /// Whether the statement had a result.
    pub used: bool,
}

impl Printer {
    /// The terminal on which the result is a table for people, if it is one.
    pub fn terminal(&self) -> Option<Screen> {
        (self.look.screen.width.is_some() && matches!(self.format, Format::Table | Format::Line))
            .then_some(self.look.screen)
    }
}

impl Destination for Printer {
    fn sink(&mut self, columns: &[Column], context: &Context) -> Result<Box<dyn Sink>> {
        self.used = true;
        let mut out: Box<dyn Write + Send> = Box::new(self.writer.clone());
        let format = match self.format {
            Format::Table | Format::Line => {
                return Ok(Box::new(ConsumerSink::new(Table::new(
                    out,
                    columns,
                    self.look,
                    &context.settings.time_zone,
                ))));
            }
            Format::Arrow if self.look.screen.width.is_some() => {
                return Err(
                    Error::invalid("Arrow's format is not for a terminal").with_hint("send it to a file or a pipe")
                );
            }
            Format::Arrow => return Ok(Box::new(ConsumerSink::new(IpcStream::new(out, columns)?))),
            Format::Raw => StreamFormat::Raw,
            Format::Csv => StreamFormat::Csv,
            Format::Tsv => StreamFormat::Tsv,
            Format::Json => StreamFormat::Json,
            Format::Ndjson => StreamFormat::Ndjson,
            Format::Markdown => StreamFormat::Markdown,
        };
        if self.look.screen.width.is_some() {
            out = Box::new(Harmless(out));
        }
        sink::stream(out, format, self.look.header, columns, context)
    }

    fn plan(&mut self, text: &str, _: &Context) -> Result<()> {
        self.used = true;
        self.writer.write_all(harmless_lines(text).as_bytes()).map_err(write_error)
    }
}

#[derive(Clone)]
struct Writer {
    file: Arc<File>,
    /// The line that must be gone before the first byte.
    progress: Option<Progress>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if let Some(progress) = self.progress.take() {
            progress.end();
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Keeps the control characters in CSV and its kin, but for tabs and line feeds, from acting on a terminal.
struct Harmless<W>(W);

impl<W: Write> Write for Harmless<W> {
    /// Sinks write whole rows, so no character is cut.
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let mut shown = String::new();
        for field in String::from_utf8_lossy(bytes).split_inclusive(['\t', '\n']) {
            let text = field.trim_end_matches(['\t', '\n']);
            shown.extend([&harmless(text), &field[text.len()..]]);
        }
        self.0.write_all(shown.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

/// Writes what the user asked to see, such as help, on standard output.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout();
    stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()).map_err(write_error)
}

pub fn write_error(cause: std::io::Error) -> Error {
    if cause.kind() == std::io::ErrorKind::BrokenPipe { Error::closed() } else { Error::io("write the result", &cause) }
}
