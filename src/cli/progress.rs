//! One line on a terminal's standard error that follows a long job.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::screen::{self, Screen, Style, clip, tell};
use crate::context::{Monitor, lock};
use crate::memory::format_size;

/// A job that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 20;

/// The line of one statement. Clones share it.
#[derive(Clone, Default)]
pub struct Progress(Arc<(Mutex<Line>, Condvar)>);

#[derive(Default)]
struct Line {
    drawn: bool,
    ended: bool,
}

/// The map tasks of one stage, or the last reduce tasks.
#[derive(Clone, Copy, PartialEq)]
pub struct Phase {
    stage: u64,
    reducing: bool,
}

impl Progress {
    /// Follows the monitor from another thread until [`Progress::end`], if there is a terminal to draw on.
    pub fn start(monitor: Arc<Monitor>) -> Self {
        let progress = Self::default();
        if Screen::stderr().width.is_some() && !screen::is_dumb() {
            let follower = progress.clone();
            // The job is no worse for running without the line.
            let _ = std::thread::Builder::new().spawn(move || follower.follow(&monitor));
        }
        progress
    }

    /// Erases the line for good. Whatever else writes to the terminal calls this first.
    pub fn end(&self) {
        let mut line = lock(&self.0.0);
        if !std::mem::replace(&mut line.ended, true) {
            if line.drawn {
                tell("\r\x1b[K");
            }
            self.0.1.notify_one();
        }
    }

    fn follow(&self, monitor: &Monitor) {
        let (line, wake) = &*self.0;
        let started = Instant::now();
        let mut current = (Phase::of(monitor), started);
        let mut line = lock(line);
        loop {
            line = wake.wait_timeout_while(line, TICK, |line| !line.ended).unwrap_or_else(PoisonError::into_inner).0;
            if line.ended {
                return;
            }
            if Phase::of(monitor) != current.0 {
                current = (Phase::of(monitor), Instant::now());
            }
            if started.elapsed() >= PATIENCE && current.0.stage > 0 {
                let screen = Screen::stderr();
                let text = describe(monitor, current.1.elapsed());
                let text = clip(&text, screen.width.unwrap_or(80).saturating_sub(1));
                tell(&format!("\r{}\x1b[K", screen.paint(Style::Faint, &text)));
                line.drawn = true;
            }
        }
    }
}

impl Phase {
    pub fn of(monitor: &Monitor) -> Self {
        Self { stage: monitor.stage.get(), reducing: monitor.reducing.load(Relaxed) }
    }
}

/// The line for a phase that has run for `elapsed`.
pub fn describe(monitor: &Monitor, elapsed: Duration) -> String {
    let Phase { stage, reducing } = Phase::of(monitor);
    let mut text = format!("stage {stage}/{} {}", monitor.stages.get(), if reducing { "reduce" } else { "map   " });
    let (done, tasks) = (monitor.tasks_done.get(), monitor.tasks.get());
    let share = (tasks > 0).then(|| (done as f64 / tasks as f64).min(1.0));
    text += &match share {
        Some(share) => {
            let filled = (share * BAR_WIDTH as f64) as usize;
            format!(" {}{} {:3.0}%", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled), (share * 100.0).floor())
        }
        None => format!(" {} read", screen::counted(done, "split")),
    };
    if let spilled @ 1.. = monitor.spilled_bytes.get() {
        text += &format!(", {} spilled", format_size(spilled));
    }
    text + &match share {
        Some(share) if share > 0.0 => format!(", {} left", spell(elapsed.as_secs_f64() * (1.0 - share) / share)),
        _ => format!(", {} so far", spell(elapsed.as_secs_f64())),
    }
}

fn spell(seconds: f64) -> String {
    match seconds.ceil() as u64 {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", seconds.div_ceil(3600)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_gives_the_phase_the_spills_and_the_time_left() {
        let monitor = Monitor::default();
        monitor.stage.set(1);
        monitor.stages.set(2);
        monitor.tasks_done.set(10);
        assert_eq!(describe(&monitor, Duration::from_secs(2)), "stage 1/2 map    10 splits read, 2 s so far");
        monitor.tasks.set(40);
        monitor.spilled_bytes.set(3 << 20);
        assert_eq!(
            describe(&monitor, Duration::from_secs(2)),
            "stage 1/2 map    █████░░░░░░░░░░░░░░░  25%, 3.0 MiB spilled, 6 s left"
        );
    }
}
