//! Keeps freed memory from pushing the process past its memory limit.
//!
//! mimalloc holds on to freed pages for seconds, because fresh ones are slow to fault in. The
//! budget does not count them. So a thread follows the resident set while a statement runs, and
//! has them given back only when the limit is near.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

use libmimalloc_sys::{mi_collect, mi_option_arena_purge_min_size, mi_option_purge_delay, mi_option_set};

use crate::memory::{KIB, MIB, PROCESS_LIMIT_BYTES};

/// About the fastest that a process fills fresh pages, which says how soon to look again.
const GROWTH_BYTES_PER_MS: usize = 32 * MIB;
/// mimalloc's default.
const PURGE_DELAY_MS: i32 = 1000;

/// The resident set above which freed memory is given back, or 0 between statements.
static MARK_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Ends the watch when dropped.
pub struct Watch;

/// Starts to hold the process to this memory limit.
pub fn watch(limit_bytes: usize) -> Watch {
    static WATCHER: OnceLock<Option<Thread>> = OnceLock::new();
    let start = || {
        let status = File::open("/proc/self/status").ok()?;
        Some(thread::Builder::new().spawn(move || follow(&status)).ok()?.thread().clone())
    };
    if limit_bytes >= PROCESS_LIMIT_BYTES {
        MARK_BYTES.store(limit_bytes / 4 * 3, Relaxed);
        WATCHER.get_or_init(start).iter().for_each(Thread::unpark);
    }
    Watch
}

impl Drop for Watch {
    fn drop(&mut self) {
        MARK_BYTES.store(0, Relaxed);
    }
}

fn follow(status: &File) {
    loop {
        let mark_bytes = MARK_BYTES.load(Relaxed);
        if mark_bytes == 0 {
            thread::park();
            continue;
        }
        let room_bytes = || mark_bytes.saturating_sub(resident_bytes(status).unwrap_or(0));
        let mut room = room_bytes();
        if room == 0 {
            give_back();
            room = room_bytes();
        }
        // With no room even now, the next pages that are freed cannot wait for the next look.
        // SAFETY: mimalloc's options are atomics, which any thread may set at any time.
        unsafe { mi_option_set(mi_option_purge_delay, if room == 0 { 0 } else { PURGE_DELAY_MS.into() }) };
        thread::park_timeout(Duration::from_millis(1 + (room / GROWTH_BYTES_PER_MS) as u64));
    }
}

/// Returns every free page to the system, even if that splits a huge one.
pub fn give_back() {
    // SAFETY: neither call touches memory that is in use, and both may come from any thread.
    unsafe {
        mi_option_set(mi_option_arena_purge_min_size, 64);
        mi_collect(true);
    }
}

/// The resident set, or 0 where the system does not say.
pub fn resident_now() -> usize {
    File::open("/proc/self/status").ok().and_then(|status| resident_bytes(&status)).unwrap_or(0)
}

fn resident_bytes(status: &File) -> Option<usize> {
    let mut text = [0; 4 * KIB];
    let length = status.read_at(&mut text, 0).ok()?;
    let (_, rest) = std::str::from_utf8(&text[..length]).ok()?.split_once("VmRSS:")?;
    Some(rest.split_whitespace().next()?.parse::<usize>().ok()? * KIB)
}
