//! Shares the memory limit out before a job starts.
//!
//! Each reader, table, buffer and writer is told its bytes, and spills or flushes to stay within
//! them. Rows that wait between stages lease from one [`Pool`], and go to disk when it is empty.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, ErrorKind};
use crate::settings::Settings;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// From this limit up, the limit covers the whole process. Below it, only the engine's buffers.
pub const PROCESS_LIMIT_BYTES: usize = 128 * MIB;
/// Room to walk the deepest plan that the binder admits. Only the pages that are used take memory.
pub const PLAN_STACK_BYTES: usize = 512 * MIB;
/// The program's code, stacks and plan.
const RESIDENT_BYTES: usize = 24 * MIB;
/// A worker needs this much to run at speed, so a tight limit holds threads back.
const LEAST_WORKER_BYTES: usize = 28 * MIB;
/// The same under a limit that only sizes buffers. With less, a worker would spill a few rows at a time.
const LEAST_BUFFER_BYTES: usize = 128 * KIB;
const MOST_WORKER_BYTES: usize = 1024 * MIB;

/// One job's shares of the memory limit.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The threads that the limit has room for.
    pub workers: usize,
    /// What one worker may hold in all: its input, its operators and its output.
    pub worker_bytes: usize,
    /// Rows kept between stages by all workers together: runs, broadcast tables, spools.
    pub shared_bytes: usize,
    limit_bytes: usize,
}

impl Budget {
    pub fn new(settings: &Settings) -> Self {
        let limit_bytes = settings.memory_limit_bytes;
        let (usable, least_bytes) = if limit_bytes >= PROCESS_LIMIT_BYTES {
            // A fifth is slack for the allocator.
            ((limit_bytes - RESIDENT_BYTES) / 5 * 4, LEAST_WORKER_BYTES)
        } else {
            (limit_bytes, LEAST_BUFFER_BYTES)
        };
        let workers = settings.threads.min(usable / 10 * 7 / least_bytes).max(1);
        let worker_bytes = (usable / 10 * 7 / workers).min(MOST_WORKER_BYTES);
        Self { workers, worker_bytes, shared_bytes: usable - worker_bytes * workers, limit_bytes }
    }

    /// What a worker's reader may hold: file bytes, pages and dictionaries.
    pub fn reader_bytes(&self) -> usize {
        self.worker_bytes / 4
    }

    /// What a worker's combiner, window, top-k or join chunk may hold.
    pub fn operator_bytes(&self) -> usize {
        self.worker_bytes / 4
    }

    /// What a worker's encoder may hold before it gives up a chunk.
    pub fn encoder_bytes(&self) -> usize {
        self.worker_bytes / 6
    }

    /// The bytes at which a batch ends, even if it has few rows.
    pub fn batch_bytes(&self) -> usize {
        (self.worker_bytes / 32).min(2 * MIB)
    }

    /// The rows at which a batch ends. Tiny limits give tiny batches, so that tests cross their edges.
    pub fn batch_rows(&self) -> usize {
        (self.batch_bytes() / 128).clamp(16, 8192)
    }

    /// Refuses `what`, which cannot be divided, if its `bytes` would break the limit.
    pub fn admit(&self, what: impl FnOnce() -> String, bytes: usize) -> Result<(), Error> {
        if self.limit_bytes < PROCESS_LIMIT_BYTES || bytes <= self.limit_bytes / 4 {
            return Ok(());
        }
        let (size, limit) = (format_size(bytes as u64), format_size(self.limit_bytes as u64));
        Err(Error::new(ErrorKind::Memory, format!("{} takes {size}, too much for the memory limit of {limit}", what()))
            .with_hint("raise --memory (memory_limit) to at least four times that size"))
    }
}

/// Bytes that are lent first come, first served.
#[derive(Debug, Clone)]
pub struct Pool(Arc<AtomicUsize>);

/// Returns its bytes to the pool when dropped.
#[derive(Debug)]
pub struct Lease {
    pool: Pool,
    bytes: usize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub fn free_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Lends `bytes`, if that leaves at least `spare_bytes` free.
    pub fn lease(&self, bytes: usize, spare_bytes: usize) -> Option<Lease> {
        let take = |free: usize| free.checked_sub(bytes).filter(|&rest| rest >= spare_bytes);
        self.0.fetch_update(Relaxed, Relaxed, take).ok().map(|_| Lease { pool: self.clone(), bytes })
    }
}

impl Lease {
    /// Returns all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.bytes -= spare;
        self.pool.0.fetch_add(spare, Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.0.fetch_add(self.bytes, Relaxed);
    }
}

/// Half of what the machine or the cgroup allows.
pub fn default_limit_bytes() -> usize {
    let number = |path: String| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
    let machine = proc_field("/proc/meminfo", "MemTotal:").unwrap_or(8192 * MIB);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // A limit on any ancestor binds too.
    let limits = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).flat_map(|(kind, path)| {
        std::path::Path::new(path).ancestors().filter_map(move |group| match kind {
            "" => number(format!("/sys/fs/cgroup{}/memory.max", group.display())),
            "memory" => number(format!("/sys/fs/cgroup/memory{}/memory.limit_in_bytes", group.display())),
            _ => None,
        })
    });
    (limits.fold(machine, usize::min) / 2 / MIB * MIB).max(PROCESS_LIMIT_BYTES)
}

/// The most memory that the process has held, or 0 where the system does not say.
pub fn peak_bytes() -> usize {
    proc_field("/proc/self/status", "VmHWM:").unwrap_or(0)
}

fn proc_field(path: &str, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? * KIB)
}

/// Reads `512MiB` or `2 GB`. As in DuckDB, `KB`, `MB` and `GB` are powers of 1000.
pub fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let unit_bytes = match unit {
        "b" | "bytes" => 1.0,
        "k" | "kb" => 1e3,
        "m" | "mb" => 1e6,
        "g" | "gb" => 1e9,
        "t" | "tb" => 1e12,
        "kib" => 2f64.powi(10),
        "mib" => 2f64.powi(20),
        "gib" => 2f64.powi(30),
        "tib" => 2f64.powi(40),
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * unit_bytes;
    (0.0..2f64.powi(60)).contains(&bytes).then_some(bytes as usize)
}

/// Spells a size for people, as `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}
