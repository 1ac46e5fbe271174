//! Streams each task's rows through a process of its own, as Hadoop Streaming does.
//!
//! A worker holds one block of text each way, and emits rows in the order in which the script writes them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::Int32Array;
use tempfile::TempDir;

use super::lines::Lines;
use super::process::{Process, shell};
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::{Error, Result};
use crate::format::text::encode::{CsvDialect, Syntax, TextFormat, TextOptions};
use crate::format::writer::{Block, BlockEncoder, Compression, FileFormat};
use crate::job::TransformStep;
use crate::memory::KIB;
use crate::plan::{AddedFile, Command, FileContent};
use crate::runtime::scheduler::check_current_task;

pub struct ScriptStep<'a> {
    step: &'a TransformStep,
    command: &'a Command,
    name: String,
    format: TextFormat,
    /// Where the script runs, if the added files are not all in the working directory.
    folder: Option<TempDir>,
}

impl<'a> ScriptStep<'a> {
    pub fn new(step: &'a TransformStep, command: &'a Command, context: &Context) -> Result<Self> {
        let inputs = &step.transform.inputs;
        let dialect = CsvDialect {
            delimiter: char::from(command.delimiters[0]).into(),
            null: command.nulls[0].clone(),
            ..CsvDialect::hadoop_text()
        };
        let verbatim = inputs.last().filter(|_| command.takes_rest_of_line).map(|column| column.name.clone());
        let syntax =
            Syntax::Delimited { dialect, crlf: false, force_quote: Vec::new(), verbatim: Vec::from_iter(verbatim) };
        let mut format =
            TextFormat::new(inputs, &TextOptions { syntax, compression: Compression::None, level: None }, context)?;
        format.limit_blocks(256 * KIB);
        let folder = gather(&command.files, &context.settings.temp_directory);
        let folder = folder.map_err(|cause| Error::io("put the added files in a temporary folder", &cause))?;
        Ok(Self { step, command, name: step.transform.name(), format, folder })
    }

    pub fn operator<'s>(&'s self, context: &'s Context) -> Result<Box<dyn Operator + 's>> {
        let lines = Lines::new(&self.step.transform, self.command, context)?;
        let pipe = Pipe { script: self, context, partition: 0, process: None, has_ended: false, lines };
        Ok(Box::new(Streaming { encoder: self.format.encoder(), pipe }))
    }

    fn start(&self, partition: usize) -> std::io::Result<Process> {
        let (mut command, reducers) = (shell(&self.command.text), self.step.reducers);
        let task = format!("local_0001_{}_{partition:06}", if reducers.is_some() { 'r' } else { 'm' });
        // Each under its name since Hadoop 2, and under the one before.
        for (names, value) in [
            (["mapreduce_task_partition", "mapred_task_partition"], partition.to_string()),
            (["mapreduce_task_ismap", "mapred_task_is_map"], reducers.is_none().to_string()),
            (["mapreduce_job_reduces", "mapred_reduce_tasks"], reducers.unwrap_or(0).to_string()),
            (["mapreduce_job_id", "mapred_job_id"], "job_local_0001".into()),
            (["mapreduce_task_id", "mapred_tip_id"], format!("task_{task}")),
            (["mapreduce_task_attempt_id", "mapred_task_id"], format!("attempt_{task}_0")),
        ] {
            command.envs(names.map(|name| (name, &value)));
        }
        command.envs(self.command.environment.iter().cloned());
        if !self.command.files.is_empty() {
            let folder = self.folder.as_ref().map_or_else(std::env::current_dir, std::path::absolute)?;
            let mut path = std::env::var_os("PATH").unwrap_or_default();
            path.extend([":".as_ref(), folder.as_os_str()]);
            command.current_dir(folder).env("PATH", path);
        }
        Process::start(command)
    }
}

/// A folder that holds the files, unless the working directory does.
fn gather(files: &[AddedFile], temp_directory: &Path) -> std::io::Result<Option<TempDir>> {
    let is_here = |file: &AddedFile| match &file.content {
        FileContent::Here(path) => Path::new(&file.name).canonicalize().is_ok_and(|here| here == *path),
        FileContent::Shipped(bytes) => std::fs::read(&file.name).is_ok_and(|here| here == *bytes),
    };
    if files.iter().all(is_here) {
        return Ok(None);
    }
    std::fs::create_dir_all(temp_directory)?;
    let folder = TempDir::with_prefix_in("mrsql-files-", temp_directory)?;
    for AddedFile { name, content } in files {
        let place = folder.path().join(name);
        match content {
            FileContent::Here(path) => std::os::unix::fs::symlink(path, place)?,
            FileContent::Shipped(bytes) => {
                std::fs::write(&place, bytes)?;
                std::fs::set_permissions(place, PermissionsExt::from_mode(0o700))?;
            }
        }
    }
    Ok(Some(folder))
}

struct Streaming<'a> {
    encoder: Box<dyn BlockEncoder + 'a>,
    pipe: Pipe<'a>,
}

/// One task's way through the script, which starts with the first rows.
struct Pipe<'a> {
    script: &'a ScriptStep<'a>,
    context: &'a Context,
    partition: usize,
    process: Option<Process>,
    has_ended: bool,
    lines: Lines<'a>,
}

impl Operator for Streaming<'_> {
    fn begin(&mut self, partition: usize) -> Result<()> {
        let pipe = &mut self.pipe;
        (pipe.partition, pipe.process, pipe.has_ended) = (pipe.script.step.first_partition + partition, None, false);
        pipe.lines.clear();
        // A task that was cut short may have left rows.
        self.encoder.flush(&mut |_| Ok(()))
    }

    fn push(&mut self, mut batch: Batch, emit: &mut Emit) -> Result<()> {
        check_current_task(self.pipe.context)?;
        if self.pipe.has_ended {
            return Ok(());
        }
        batch.columns.truncate(self.pipe.script.step.transform.inputs.len());
        let mut is_refused = true;
        let pushed =
            self.encoder.push(batch, &mut |block| self.pipe.feed(block, emit).inspect_err(|_| is_refused = false));
        pushed.map_err(|error| match is_refused {
            true => error
                .within(format_args!("the input of {}", self.pipe.script.name))
                .with_hint("take the character out with replace(), or send to_json(…) of the value"),
            false => error,
        })
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.encoder.flush(&mut |block| self.pipe.feed(block, emit))?;
        // As in Hadoop, a reducer runs even if it has no rows.
        if self.pipe.process.is_some() || self.pipe.script.step.reducers.is_some() {
            self.pipe.finish(emit)
        } else {
            Ok(())
        }
    }
}

impl Pipe<'_> {
    fn feed(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        for mut bytes in block.buffers.iter().map(Vec::as_slice) {
            while !bytes.is_empty() && !self.has_ended {
                let written = self.with_process(|process, _| process.write(bytes))?;
                bytes = &bytes[written..];
                if self.with_process(|process, _| Ok(process.takes_input()))? {
                    self.receive(!bytes.is_empty(), emit)?;
                } else {
                    self.finish(emit)?;
                }
            }
        }
        self.script.format.recycle(block.buffers);
        Ok(())
    }

    fn with_process<T>(&mut self, work: impl FnOnce(&mut Process, &Context) -> std::io::Result<T>) -> Result<T> {
        let failed = |cause| Error::io(format_args!("run {}", self.script.name), &cause);
        let process = match &mut self.process {
            Some(process) => process,
            None if self.context.is_checking() => return Err(Error::unchecked(format!("runs {}", self.script.name))),
            none => none.insert(self.script.start(self.partition).map_err(failed)?),
        };
        work(process, self.context).map_err(failed)
    }

    /// Takes the output that is ready, after waiting a moment for some pipe if it `waits`.
    fn receive(&mut self, waits: bool, emit: &mut Emit) -> Result<()> {
        check_current_task(self.context)?;
        let is_quiet = waits && !self.with_process(Process::wait)?;
        let Self { script, process: Some(process), lines, partition, .. } = self else { return Ok(()) };
        let emit = &mut numbering(script.step, *partition, emit);
        let failed = |cause| Error::io(format_args!("read from {}", script.name), &cause);
        // No more than a pipe holds, so that the other pipes get their turn.
        for _ in 0..16 {
            if lines.fill(|room| process.read(room).map_err(failed), emit)? < 16 * KIB {
                break;
            }
        }
        // The rows of a slow script must not wait for a full block.
        if is_quiet { lines.emit_whole(emit) } else { Ok(()) }
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        while self.with_process(|process, _| {
            process.close_input();
            Ok(process.gives_output())
        })? {
            self.receive(true, emit)?;
        }
        let status = loop {
            check_current_task(self.context)?;
            if let Some(status) = self.with_process(Process::status)? {
                break status;
            }
        };
        self.process.take().map_or(Ok(()), |process| process.check(&self.script.name, status))?;
        self.lines.finish(&mut numbering(self.script.step, self.partition, emit))
    }
}

/// Ends each row with its reducer's number, if the step emits that.
fn numbering<'a>(step: &TransformStep, partition: usize, emit: &'a mut Emit) -> impl FnMut(Batch) -> Result<()> + 'a {
    let emits_part = step.emits_part;
    move |mut rows| {
        if emits_part {
            rows.columns.push(Arc::new(Int32Array::from_value(partition as i32, rows.rows)));
        }
        emit(rows)
    }
}
