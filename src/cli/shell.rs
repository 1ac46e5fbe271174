//! Runs scripts for the command: prints their results, and reports on them.

use std::collections::HashSet;

use serde::Serialize;

use super::output::{Output, print};
use super::progress::Progress;
use super::screen::{Style, counted, harmless, tell, tell_labelled, thousands};
use super::script::{Step, Text, steps};
use super::{allocator, commands, ranges, signals};
use crate::counters::Profile;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::format_size;
use crate::session::{Script, Session};
use crate::sql::Piece;

pub struct Shell {
    pub session: Session,
    pub output: Output,
    pub timer: bool,
    pub stats: bool,
    /// Kept only for `--profile`.
    pub profiles: Option<Profiles>,
    /// How many scripts are running, one inside another through `.read`.
    pub depth: usize,
    /// Set by `.quit`.
    pub has_quit: bool,
    pub checks_only: bool,
    /// In the REPL, the notes so far. Each is said once.
    pub said: Option<HashSet<String>>,
}

/// What `--profile` writes.
#[derive(Default, Serialize)]
pub struct Profiles {
    queries: Vec<Profile>,
}

impl Shell {
    pub fn new(session: Session, output: Output) -> Self {
        Self {
            session,
            output,
            timer: false,
            stats: false,
            profiles: None,
            depth: 0,
            has_quit: false,
            checks_only: false,
            said: None,
        }
    }

    /// Runs statements and dot commands up to the first that fails.
    pub fn run(&mut self, text: &Text) -> Result<()> {
        let script = text.script();
        for step in steps(script.text) {
            match step {
                _ if self.has_quit => break,
                Step::Statement(piece) => self.run_statement(script, piece)?,
                // An error from another script already has its place there.
                Step::Command(piece) if piece.text.starts_with(".read") => commands::run(self, piece.text)?,
                Step::Command(piece) => {
                    commands::run(self, piece.text).map_err(|error| script.name_line(piece, error))?;
                }
            }
        }
        Ok(())
    }

    fn run_statement(&mut self, script: Script, piece: Piece) -> Result<()> {
        let started = std::time::Instant::now();
        let _watch = allocator::watch(self.session.settings().memory_limit_bytes);
        let progress = Progress::start(self.session.monitor());
        let mut printer = self.output.printer(progress.clone());
        let (report, notices) = self.session.run_statement(script, piece, &mut printer);
        progress.end();
        for notice in notices {
            // Rows that were left out are news each time.
            if notice.contains("ignore_errors skipped")
                || self.said.as_mut().is_none_or(|said| said.insert(notice.clone()))
            {
                tell_labelled(Style::Strong, "note", &notice);
            }
        }
        let report = report?;
        if printer.used {
            self.output.once = None;
        }
        if let Some(screen) = printer.terminal() {
            print(ranges::draw(&report.key_ranges, screen))?;
            report.verdict.iter().try_for_each(|verdict| print(ranges::paragraph(verdict, screen)))?;
        }
        if self.stats {
            report.profiles.iter().for_each(|profile| tell(&summary(profile)));
        }
        if self.timer {
            tell(&format!("Time: {:.3} s\n", started.elapsed().as_secs_f64()));
        }
        if let Some(profiles) = &mut self.profiles {
            profiles.queries.extend(report.profiles);
        }
        Ok(())
    }
}

/// Reports a failure on standard error, unless it is only that nobody reads the rows.
pub fn report(error: &Error) {
    signals::give_way();
    match error.kind() {
        ErrorKind::Closed => {}
        ErrorKind::Cancelled => tell("\rCancelled\n"),
        _ => tell_labelled(Style::Alarm, "error", &error.to_string()),
    }
}

/// The text of `--stats`, with the counters under the names that the profile gives them.
fn summary(profile: &Profile) -> String {
    let mut text = format!("{:.3} s, peak memory {}\n", profile.seconds, format_size(profile.peak_memory_bytes));
    for (number, stage) in (1..).zip(&profile.stages) {
        text += &match stage.partitioner.as_str() {
            "none" => format!("stage {number}: map only\n"),
            name => format!("stage {number}: {name} partitioner, {}\n", counted(stage.reducers as u64, "reducer")),
        };
        for (name, count) in stage.counters.named() {
            let count = format!("{}{}", if count < 0 { "-" } else { "" }, thousands(count.unsigned_abs() as u64));
            text += &format!("  {:<23}{count:>15}\n", harmless(name));
        }
    }
    text
}
