//! Ends the process cleanly on a signal, or in the REPL, cancels the statement.
//!
//! A thread of its own takes the signals, so that the process ends at once even if every worker
//! is blocked on a pipe.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::screen::{Screen, tell};
use crate::context::{Monitor, lock};
use crate::error::{Error, Result};
use crate::sink::discard_partial_outputs;

/// A statement that is still running this long after Ctrl-C is stuck, and the next one ends the REPL.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// Held for good by the signal thread once it starts to end the process.
static ENDING: Mutex<()> = Mutex::new(());

/// Starts the signal thread. With `interactive`, Ctrl-C only cancels the statement that `monitor` watches.
pub fn watch(monitor: Arc<Monitor>, interactive: bool) -> Result<()> {
    let fail = |cause| Error::io("listen for signals", &cause);
    // With SIGXFSZ caught, a write past the file size limit fails as on a full disk.
    let numbers = [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP));
    let mut signals = Signals::new(numbers).map_err(fail)?;
    let terminal = interactive.then(|| tcgetattr(std::io::stdin()).ok()).flatten();
    let listen = move || {
        let mut cancelled_at = Instant::now();
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if interactive && signal == SIGINT {
                if !monitor.cancelled.swap(true, Relaxed) {
                    cancelled_at = Instant::now();
                }
                if cancelled_at.elapsed() < STUCK_AFTER {
                    continue;
                }
            }
            let _ending = lock(&ENDING);
            monitor.cancelled.store(true, Relaxed);
            discard_partial_outputs();
            if let Some(mode) = &terminal {
                let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, mode);
            }
            if Screen::stderr().width.is_some() {
                tell("\n");
            }
            signal_hook::low_level::exit(128 + signal);
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop).map_err(fail)
}

/// Never returns if a signal is ending the process, so that the failure it causes is not reported in its place.
pub fn give_way() {
    drop(lock(&ENDING));
}

/// Whether the parent asked for the signal to be ignored, as `nohup` does. Where the system does not say, it may have.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (signal - 1) & 1 == 1)
}
