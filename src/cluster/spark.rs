//! Spark as a [`Transport`]: a Python process holds the application, and takes commands as frames on its standard input.
//!
//! It ends the application when that pipe closes, so however this process ends, no job goes on.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::TASK_FLAG;
use super::protocol::{self, LAST, Report};
use super::transport::{Event, Round, Transport, Window};
use crate::error::{Error, ErrorKind, Result};

const DRIVER: &str = include_str!("driver.py");
/// The tags of the driver's frames, beside [`LAST`] for a report. Any other is a block's task.
const ENDED: u32 = LAST - 1;
/// How soon a cancellation is noticed.
const PATIENCE: Duration = Duration::from_millis(50);
const LOG_TAIL_BYTES: u64 = 2000;

pub struct Spark {
    master: String,
    conf: Vec<(String, String)>,
    /// `None` until it is needed, and after it has died.
    driver: Option<Driver>,
}

struct Driver {
    commands: BufWriter<ChildStdin>,
    frames: Receiver<(u32, Vec<u8>)>,
    /// The standard error of Python and Java.
    log: File,
    /// Collections whose end is still to be read.
    unfinished: usize,
}

/// Why a collection failed.
#[derive(Deserialize)]
struct Failure {
    message: String,
    hint: Option<String>,
    /// That of a task whose every attempt failed.
    report: Option<String>,
    /// Whether the application is of no more use.
    is_fatal: bool,
}

impl Spark {
    pub fn new(master: String, conf: Vec<(String, String)>) -> Self {
        Self { master, conf, driver: None }
    }

    fn send(&mut self, command: serde_json::Value, payload: &[u8]) -> Result<()> {
        let driver = match &mut self.driver {
            Some(driver) => driver,
            none => none.insert(Driver::start(&self.master, &self.conf)?),
        };
        // If it has died, the next collection finds out why.
        let _ = driver.send(&command, payload);
        Ok(())
    }
}

impl Driver {
    fn start(master: &str, conf: &[(String, String)]) -> Result<Self> {
        let python = ["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"].into_iter().find_map(std::env::var_os);
        let python = python.unwrap_or_else(|| "python3".into());
        let failed = |cause: io::Error| Error::io("start the Spark driver", &cause);
        let program = super::PROGRAM.get().cloned().map_or_else(std::env::current_exe, Ok).map_err(failed)?;
        let log = tempfile::tempfile().map_err(failed)?;
        // The working directory must not supply modules. In a group of its own, Ctrl-C does not reach the driver.
        let loader = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.stdin.buffer.read(int(sys.argv[1])))";
        let mut command = Command::new(&python);
        command.args(["-c", loader, &DRIVER.len().to_string()]).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone().map_err(failed)?);
        let mut child = command.spawn().map_err(|cause| {
            Error::io(format!("run {}, which Spark needs", python.display()), &cause)
                .with_hint("install Python 3, or name it in PYSPARK_PYTHON")
        })?;
        let (commands, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, frames) = mpsc::sync_channel(4);
        let listen = move || {
            let mut replies = BufReader::new(replies);
            while protocol::read_message(&mut replies).is_ok_and(|frame| sender.send(frame).is_ok()) {}
            drop((sender, replies));
            let _ = child.wait();
        };
        std::thread::Builder::new().spawn(listen).map_err(failed)?;
        let mut driver = Self { commands: BufWriter::new(commands), frames, log, unfinished: 0 };
        let start = json!({"master": master, "conf": conf, "program": program.to_string_lossy(), "flag": TASK_FLAG});
        let _ = driver.commands.write_all(DRIVER.as_bytes()).and_then(|()| driver.send(&start, &[]));
        Ok(driver)
    }

    fn send(&mut self, command: &serde_json::Value, payload: &[u8]) -> io::Result<()> {
        protocol::write_message(&mut self.commands, 0, &[command.to_string().as_bytes()])?;
        protocol::write_message(&mut self.commands, 0, &[payload])?;
        self.commands.flush()
    }

    fn died(&self) -> Error {
        let length = self.log.metadata().map_or(0, |log| log.len());
        let mut tail = vec![0; length.min(LOG_TAIL_BYTES) as usize];
        let _ = self.log.read_exact_at(&mut tail, length.saturating_sub(LOG_TAIL_BYTES));
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<_> = tail.lines().filter(|line| !line.starts_with(char::is_whitespace)).collect();
        Error::new(ErrorKind::Io, format!("the Spark driver has ended:\n{}", lines.join("\n")))
    }
}

impl Transport for Spark {
    fn attach(&mut self, feed: usize, block: &[u8]) -> Result<()> {
        self.send(json!({"attach": feed}), block)
    }

    fn declare(&mut self, round: Round) -> Result<()> {
        self.send(json!({"declare": round}), &round.assignment)
    }

    fn collect(&mut self, round: usize, windows: &[Window], watch: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        self.send(json!({"collect": round, "windows": windows}), &[])?;
        let mut driver = self.driver.take().expect("it has just been sent a command");
        driver.unfinished += 1;
        let outcome = loop {
            let event = match driver.frames.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Disconnected) => return Err(driver.died()),
                Ok((ENDED, failure)) => {
                    driver.unfinished -= 1;
                    match protocol::from_json::<Option<Failure>>(&failure)? {
                        Some(failure) if failure.is_fatal => return Err(failure.into_error()),
                        _ if driver.unfinished > 0 => continue,
                        failure => break failure.map_or(Ok(()), |failure| Err(failure.into_error())),
                    }
                }
                // What a cancelled collection still had to say.
                Ok(_) if driver.unfinished > 1 => Event::Waiting,
                Err(RecvTimeoutError::Timeout) => Event::Waiting,
                Ok((LAST, report)) => Event::Report(report),
                Ok((task, bytes)) => Event::Block { task: task as usize, bytes },
            };
            if let Err(error) = watch(event) {
                let _ = driver.send(&json!({"cancel": true}), &[]);
                break Err(error);
            }
        };
        self.driver = Some(driver);
        outcome
    }

    fn forget(&mut self) {
        if let Some(driver) = &mut self.driver {
            let _ = driver.send(&json!({"forget": true}), &[]);
        }
    }
}

impl Failure {
    fn into_error(self) -> Error {
        let report = self.report.and_then(|report| protocol::from_json::<Report>(report.as_bytes()).ok());
        let error = match report.and_then(|report| report.outcome.err()) {
            Some(details) => Error(details).within("on an executor"),
            None => Error::new(ErrorKind::Io, self.message),
        };
        match self.hint.filter(|_| error.hint().is_none()) {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}
