//! Shares the memory limit out.
//!
//! Each worker has a small share of its own for its reader, operator, map buffer and encoder, which
//! spill or flush to stay within it. Everything else is leased on demand from one [`Pool`]: rows that
//! wait between stages, and operators that outgrow their share. They go to disk when it is empty.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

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
/// What the code of an unoptimized build takes beyond that. It comes out of the pool.
const UNOPTIMIZED_BYTES: usize = if cfg!(debug_assertions) { 18 * MIB } else { 0 };
/// A worker needs this much to run at speed, so a tight limit holds threads back.
const LEAST_WORKER_BYTES: usize = 28 * MIB;
/// The same under a limit that only sizes buffers. With less, a worker would spill a few rows at a time.
const LEAST_BUFFER_BYTES: usize = 128 * KIB;
const MOST_WORKER_BYTES: usize = 512 * MIB;
/// What the workers have together where the limit allows, however few they are.
const LEAST_WORKERS_BYTES: usize = 112 * MIB;

/// One job's shares of the memory limit.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The threads that the limit has room for.
    pub workers: usize,
    /// What one worker may hold in all: its input, its operators and its output.
    pub worker_bytes: usize,
    /// The size of the [`Pool`].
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
        let most_bytes = usable / 10 * 7;
        let workers = settings.threads.min(most_bytes / least_bytes).max(1);
        // More threads divide the same quarter, for as long as each gets enough.
        let all_bytes = (usable / 4).max(LEAST_WORKERS_BYTES).max(workers * least_bytes).min(most_bytes);
        let worker_bytes = (all_bytes / workers).min(MOST_WORKER_BYTES);
        let code_bytes = if limit_bytes >= PROCESS_LIMIT_BYTES { UNOPTIMIZED_BYTES } else { 0 };
        Self { workers, worker_bytes, shared_bytes: usable - worker_bytes * workers - code_bytes, limit_bytes }
    }

    /// What a worker's reader may hold: file bytes, pages and dictionaries.
    pub fn reader_bytes(&self) -> usize {
        self.worker_bytes / 4
    }

    /// What a worker's combiner, window, top-k or join chunk may hold without a lease.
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
pub struct Pool(Arc<AtomicIsize>);

/// Returns its bytes to the pool when dropped.
#[derive(Debug)]
pub struct Lease {
    pool: Pool,
    bytes: usize,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicIsize::new(bytes as isize)))
    }

    pub fn free_bytes(&self) -> usize {
        self.0.load(Relaxed).max(0) as usize
    }

    /// Lends `bytes`, if that leaves at least `spare_bytes` free.
    pub fn lease(&self, bytes: usize, spare_bytes: usize) -> Option<Lease> {
        let mut lease = self.overdraw(0);
        lease.grow(bytes, spare_bytes).then_some(lease)
    }

    /// Counts `bytes` that are in use already, whether or not they are free. The caller pays the debt
    /// off before it takes more memory.
    pub fn overdraw(&self, bytes: usize) -> Lease {
        self.0.fetch_sub(bytes as isize, Relaxed);
        Lease { pool: self.clone(), bytes }
    }
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more, if that leaves at least `spare_bytes` free.
    pub fn grow(&mut self, bytes: usize, spare_bytes: usize) -> bool {
        let take = |free: isize| free.checked_sub_unsigned(bytes).filter(|&rest| rest >= spare_bytes as isize);
        let is_granted = bytes == 0 || self.pool.0.fetch_update(Relaxed, Relaxed, take).is_ok();
        self.bytes += if is_granted { bytes } else { 0 };
        is_granted
    }

    /// Returns all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.bytes -= spare;
        self.pool.0.fetch_add(spare as isize, Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// What one holder of rows may take: some bytes of its own, and more on lease while half of the pool stays free.
#[derive(Debug)]
pub struct Allowance {
    own_bytes: usize,
    lease: Lease,
    spare_bytes: usize,
}

impl Allowance {
    pub fn new(own_bytes: usize, pool: &Pool, budget: &Budget) -> Self {
        Self { own_bytes, lease: pool.overdraw(0), spare_bytes: budget.shared_bytes / 2 }
    }

    /// Whether it may hold `bytes` in all, from now until [`Allowance::release`].
    pub fn covers(&mut self, bytes: usize) -> bool {
        self.lease.grow(bytes.saturating_sub(self.own_bytes + self.lease.bytes), self.spare_bytes)
    }

    /// Returns what was leased.
    pub fn release(&mut self) {
        self.lease.shrink_to(0);
    }
}

/// Half of what the machine or the cgroup allows.
pub fn default_limit_bytes() -> usize {
    let machine = proc_field("/proc/meminfo", "MemTotal:").unwrap_or(8192 * MIB);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // Stacks and the allocator reserve far more addresses than they use.
    let limits =
        [cgroup_limit_bytes(Path::new("/sys/fs/cgroup"), &groups), address_space_bytes().map(|bytes| bytes / 2)];
    (limits.into_iter().flatten().fold(machine, usize::min) / 2 / MIB * MIB).max(PROCESS_LIMIT_BYTES)
}

/// The tightest limit on any of `groups`, as `/proc/self/cgroup` lists them, or on an ancestor. Past
/// `memory.high` a process is not killed, but it is all but stopped.
fn cgroup_limit_bytes(root: &Path, groups: &str) -> Option<usize> {
    let mut files = Vec::new();
    for (kind, path) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        let names: &[&str] = match kind {
            "" => &["memory.max", "memory.high"],
            "memory" => &["memory.limit_in_bytes"],
            _ => &[],
        };
        for group in Path::new(path).ancestors() {
            files.extend(names.iter().map(|name| root.join(kind).join(group).join(name)));
        }
    }
    files.into_iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// What `ulimit -v` allows.
fn address_space_bytes() -> Option<usize> {
    rustix::process::getrlimit(rustix::process::Resource::As).current.map(|bytes| bytes as usize)
}

/// The size for each of `count` stacks that would like `wanted_bytes`. Together they take at most an
/// eighth of the addresses that the process may use.
pub fn stack_bytes(wanted_bytes: usize, count: usize) -> usize {
    address_space_bytes().map_or(wanted_bytes, |bytes| (bytes / 8 / count.max(1)).clamp(2 * MIB, wanted_bytes))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_limit_counts_whether_hard_or_high() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("a/b")).unwrap();
        for (file, limit) in [("a/b/memory.max", "900\n"), ("a/b/memory.high", "max\n"), ("a/memory.high", "700\n")] {
            std::fs::write(root.path().join(file), limit).unwrap();
        }
        assert_eq!(cgroup_limit_bytes(root.path(), "0::/a/b\n"), Some(700));
        assert_eq!(cgroup_limit_bytes(root.path(), "0::/\n3:cpu:/a\n"), None);
    }

    #[test]
    fn more_threads_leave_the_pool_as_large() {
        let budget =
            |threads| Budget::new(&Settings { threads, memory_limit_bytes: 4096 * MIB, ..Settings::default() });
        assert_eq!(budget(16).workers, 16);
        assert_eq!(budget(16).shared_bytes / MIB, budget(2).shared_bytes / MIB);
    }

    #[test]
    fn an_allowance_leaves_half_of_the_pool() {
        let budget = Budget::new(&Settings { memory_limit_bytes: 10 * MIB, ..Settings::default() });
        let pool = Pool::new(budget.shared_bytes);
        let mut allowance = Allowance::new(100, &pool, &budget);
        assert!(allowance.covers(100) && pool.free_bytes() == budget.shared_bytes);
        assert!(allowance.covers(budget.shared_bytes / 2) && !allowance.covers(budget.shared_bytes));
        allowance.release();
        assert_eq!(pool.free_bytes(), budget.shared_bytes);
    }
}
