//! One run of a script: its pipes, its standard error, and its end.
//!
//! One thread serves all three pipes, and blocks on none, so no order of reads and writes can deadlock it.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::context::Context;
use crate::counters::MOST_SCRIPT_COUNTERS;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};

/// How soon a cancellation is noticed.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How long a script's background processes may keep its pipes open in silence, once it has ended well.
const GRACE: Duration = Duration::from_secs(1);
/// Scripts read and write a few KiB at a time, and waking for each would cost more than the rows do. So after less
/// than this has moved, a wait starts with a nap, during which the script has a large pipe to work on.
const TRICKLE_BYTES: usize = 128 * KIB;
const NAP: Duration = Duration::from_millis(1);
/// What an error quotes of standard error.
const TAIL_BYTES: usize = 2 * KIB;
/// A longer line of it is passed on in parts.
const MOST_LINE_BYTES: usize = 64 * KIB;
/// Leads the script's process group, and kills it once its own input has a line or closes, as it does however this
/// process ends. Programs such as `timeout` leave the group, and are found by the variable `$1` in their environment.
const WATCHDOG: &str = r#"trap '' HUP INT TERM TSTP TTIN TTOU; read _
for found in $(grep -ls "$1" /proc/[0-9]*/environ); do found=${found%/environ}; kill -9 "${found#/proc/}"; done; kill -9 0"#;

/// Dropping it kills the script, and all that the script has started.
pub struct Process {
    script: Child,
    watchdog: Watchdog,
    /// Each is `None` once it is closed.
    input: Option<ChildStdin>,
    output: Option<ChildStdout>,
    errors: Option<ChildStderr>,
    /// The start of a line of standard error, and the end of what came before.
    line: Vec<u8>,
    tail: Vec<u8>,
    /// Since when the script has ended and its pipes have been silent.
    silent_since: Option<Instant>,
    has_large_pipes: bool,
    /// Both ways, since the last wait.
    moved_bytes: usize,
}

struct Watchdog(Child);

impl Watchdog {
    /// Has it kill what has left the group too, which takes a look at every process.
    fn search(&mut self) {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::CONT);
        if self.0.stdin.as_mut().is_some_and(|input| input.write_all(b"\n").is_ok()) {
            let _ = self.0.wait();
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting takes its input. Its number may since be another's.
        if self.0.stdin.is_none() {
            return;
        }
        // Not by closing its input, which a fork of this process may hold too.
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::KILL,
        );
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.script.kill().and_then(|()| self.script.wait());
        // While standard error is open, something that the script started may be too.
        if self.errors.is_some() {
            self.watchdog.search();
        }
    }
}

/// `None` if the pipe has nothing to give or take just now.
fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// With larger pipes the two processes take turns less often. False if the system refuses.
fn enlarge(_pipe: BorrowedFd) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::pipe::fcntl_setpipe_size(_pipe, MIB).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

pub fn shell(text: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", text]);
    command
}

impl Process {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (mut watchdog, mark) = (shell(WATCHDOG), format!("MRSQL_SCRIPT_{:016X}", RandomState::new().hash_one(())));
        watchdog.args(["sh", &mark]);
        command.env(mark, "1");
        let watchdog = Watchdog(
            watchdog.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
        );
        command
            .process_group(watchdog.0.id() as i32)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut script = command.spawn()?;
        let (input, output, errors) = (script.stdin.take(), script.stdout.take(), script.stderr.take());
        let (line, tail, silent_since, has_large_pipes, moved_bytes) = Default::default();
        let mut process =
            Self { script, watchdog, input, output, errors, line, tail, silent_since, has_large_pipes, moved_bytes };
        for pipe in process.pipes().into_iter().flatten() {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        let has_large_pipes = process.pipes().into_iter().take(2).flatten().all(enlarge);
        process.has_large_pipes = has_large_pipes;
        Ok(process)
    }

    fn pipes(&self) -> [Option<BorrowedFd<'_>>; 3] {
        [
            self.input.as_ref().map(AsFd::as_fd),
            self.output.as_ref().map(AsFd::as_fd),
            self.errors.as_ref().map(AsFd::as_fd),
        ]
    }

    pub fn takes_input(&self) -> bool {
        self.input.is_some()
    }

    pub fn gives_output(&self) -> bool {
        self.output.is_some()
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Writes what the pipe has room for.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.input.as_mut().map(|input| unless_blocked(input.write(bytes))) {
            Some(Err(cause)) if cause.kind() == ErrorKind::BrokenPipe => {
                self.close_input();
                Ok(0)
            }
            written => {
                let written = written.transpose()?.flatten().unwrap_or(0);
                self.moved_bytes += written;
                Ok(written)
            }
        }
    }

    /// Reads what output there is, into room that is not empty.
    pub fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let read = self.output.as_mut().map(|output| unless_blocked(output.read(room))).transpose()?.flatten();
        self.output.take_if(|_| read == Some(0));
        self.silent_since.take_if(|_| read.is_some());
        self.moved_bytes += read.unwrap_or(0);
        Ok(read.unwrap_or(0))
    }

    /// Waits a moment for a pipe to be ready, and serves standard error. False if no other pipe is ready.
    pub fn wait(&mut self, context: &Context) -> io::Result<bool> {
        if (1..TRICKLE_BYTES).contains(&std::mem::take(&mut self.moved_bytes)) && self.has_large_pipes {
            std::thread::sleep(NAP);
        }
        let wanted = self.pipes().into_iter().zip([PollFlags::OUT, PollFlags::IN, PollFlags::IN]);
        let mut pipes: Vec<_> =
            wanted.filter_map(|(pipe, flags)| Some(PollFd::from_borrowed_fd(pipe?, flags))).collect();
        let ready = unless_blocked(poll(&mut pipes, Some(&PATIENCE)).map_err(io::Error::from))?.unwrap_or(0);
        let has_errors = self.errors.is_some() && pipes.last().is_some_and(|errors| !errors.revents().is_empty());
        if has_errors {
            self.read_errors(context)?;
        }
        let is_ready = ready > usize::from(has_errors);
        if is_ready {
            self.silent_since = None;
        } else if let Some(status) = self.script.try_wait()? {
            self.give_up_pipes(status, context);
        }
        Ok(is_ready)
    }

    /// Stops waiting for what a script that has ended left running.
    fn give_up_pipes(&mut self, status: ExitStatus, context: &Context) {
        if status.success() && self.silent_since.get_or_insert_with(Instant::now).elapsed() < GRACE {
            return;
        } else if status.success() && self.gives_output() {
            context.notice("a script left a silent process in the background, which was killed".into());
        }
        (self.input, self.output) = (None, None);
    }

    /// False if there was nothing to read.
    fn read_errors(&mut self, context: &Context) -> io::Result<bool> {
        let mut bytes = [0; 16 * KIB];
        let Some(read) =
            self.errors.as_mut().map(|errors| unless_blocked(errors.read(&mut bytes))).transpose()?.flatten()
        else {
            return Ok(false);
        };
        self.errors.take_if(|_| read == 0);
        self.line.extend_from_slice(&bytes[..read]);
        if (read == 0 && !self.line.is_empty()) || self.line.len() >= MOST_LINE_BYTES {
            self.line.push(b'\n');
        }
        let lines: Vec<_> = self.line.drain(..memchr::memrchr(b'\n', &self.line).map_or(0, |end| end + 1)).collect();
        let mut passed = Vec::new();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            match counter(line).map(|(name, amount)| context.counters.report(name, amount)) {
                None => passed.extend_from_slice(line),
                Some(false) => context
                    .notice(format!("only the first {MOST_SCRIPT_COUNTERS} counters of a stage's scripts are kept")),
                Some(true) => {}
            }
        }
        let _ = io::stderr().write_all(&passed);
        self.tail.extend(passed);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(read > 0)
    }

    /// Once its input and output are closed: how it has ended, or after a moment, that it has not.
    pub fn status(&mut self, context: &Context) -> io::Result<Option<ExitStatus>> {
        let status = self.script.try_wait()?;
        if status.is_some() {
            // What it has started may hold the pipe open, so the end of that is not waited for.
            for _ in 0..MIB / (16 * KIB) {
                if !self.read_errors(context)? {
                    break;
                }
            }
        } else if self.errors.is_some() {
            self.wait(context)?;
        } else {
            std::thread::sleep(Duration::from_micros(300));
        }
        Ok(status)
    }

    /// Fails unless the script that `name` describes has ended well.
    pub fn check(&self, name: &str, status: ExitStatus) -> Result<()> {
        let ending = match (status.code(), status.signal()) {
            (Some(0), _) => return Ok(()),
            (Some(code), _) => format!("exited with status {code}"),
            (_, signal) => format!("was killed by signal {}", signal.unwrap_or(0)),
        };
        let tail = String::from_utf8_lossy(&[&self.tail[..], &self.line].concat()).into_owned();
        let tail = if tail.trim().is_empty() {
            String::new()
        } else {
            format!("; its standard error ends:\n{}", tail.trim_end())
        };
        let error = Error::data(format!("{name} {ending}{tail}"));
        Err(match status.code() {
            Some(126 | 127) => error
                .with_hint("check the program's path, and that it may be executed; ADD FILE ships one to a cluster"),
            _ => error,
        })
    }
}

/// The name and the amount of Hadoop Streaming's `reporter:counter:group,name,amount`.
fn counter(line: &[u8]) -> Option<(String, i64)> {
    let fields = str::from_utf8(line.strip_prefix(b"reporter:counter:")?).ok()?;
    let [group, name, amount] = fields.splitn(3, ',').map(str::trim).collect::<Vec<_>>()[..] else { return None };
    Some((format!("{group}.{name}"), amount.parse().ok()?))
}
