//! Runs numbered tasks on the workers: one loop for each thread, over a shared counter.
//!
//! If tasks fail, the error is that of the lowest, as it would be on one thread. Later tasks stop
//! at their next batch, and earlier ones run on, since one of them may fail too.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::context::{Context, lock};
use crate::data::{Emit, Tasks, Worker};
use crate::error::{Error, Result, catch_panic};
use crate::expr;
use crate::memory::{self, MIB};

/// Room for the deepest expression that the binder admits. Only the pages that are used take memory.
const STACK_BYTES: usize = 64 * MIB;

/// The calling thread is one of the workers. The others start when there is first work for them.
pub struct Scheduler {
    context: Context,
    threads: OnceLock<Option<ThreadPool>>,
    seed: AtomicU64,
}

/// One thread's place among the tasks.
pub struct TaskCursor<'a> {
    queue: &'a Queue<'a>,
    task: Cell<Option<usize>>,
}

struct Queue<'a> {
    context: &'a Context,
    seed: u64,
    next: AtomicUsize,
    /// No task starts from this number on.
    end: AtomicUsize,
    /// Tasks from this number on are of no use.
    useless: Arc<AtomicUsize>,
}

/// Who does a piece of work that divides: all workers, or the calling thread alone.
#[derive(Clone, Copy, Default)]
pub struct Workers<'a>(Option<&'a Scheduler>);

thread_local! {
/// This thread's latest task, and the number from which tasks are of no use.
static CURRENT: RefCell<Option<(usize, Arc<AtomicUsize>)>> = const { RefCell::new(None) };
}

/// As [`TaskCursor::check`], for a step that waits for long without a batch to pass on.
pub fn check_current_task(context: &Context) -> Result<()> {
    context.check_cancelled()?;
    let is_useless =
        CURRENT.with_borrow(|current| current.as_ref().is_some_and(|(task, useless)| *task >= useless.load(Relaxed)));
    if is_useless { Err(Error::closed()) } else { Ok(()) }
}

/// The numbers of all of `tasks`.
pub fn all(tasks: &dyn Tasks) -> Range<usize> {
    0..tasks.count().unwrap_or(usize::MAX)
}

impl Scheduler {
    pub fn new(context: &Context, seed: u64) -> Self {
        Self { context: context.clone(), threads: OnceLock::new(), seed: AtomicU64::new(seed) }
    }

    /// Calls `work` on each worker at once, and waits for them all.
    pub fn run(&self, tasks: Range<usize>, work: &(dyn Fn(&TaskCursor) -> Result<()> + Sync)) -> Result<()> {
        let Context { monitor, budget, .. } = &self.context;
        monitor.tasks_done.set(tasks.start);
        monitor.tasks.set(if tasks.end == usize::MAX { 0 } else { tasks.end });
        let queue = Queue {
            context: &self.context,
            seed: self.seed.fetch_add(1 << 40, Relaxed),
            next: AtomicUsize::new(tasks.start),
            end: AtomicUsize::new(tasks.end),
            useless: Arc::new(AtomicUsize::new(usize::MAX)),
        };
        let failure = Mutex::new(None::<(usize, Error)>);
        let worker = || {
            let cursor = TaskCursor { queue: &queue, task: Cell::new(None) };
            if let Err(error) = catch_panic(|| work(&cursor)) {
                let task = cursor.task.get().unwrap_or(0);
                cursor.abandon_from(task + 1);
                let mut failure = lock(&failure);
                if failure.as_ref().is_none_or(|(lowest, _)| task < *lowest) {
                    *failure = Some((task, error));
                }
            }
        };
        let workers = budget.workers.min(tasks.len());
        match (workers > 1).then(|| self.threads()).flatten() {
            Some(threads) => threads.in_place_scope(|scope| {
                (1..workers).for_each(|_| scope.spawn(|_| worker()));
                worker();
            }),
            None if workers > 0 => worker(),
            None => {}
        }
        lock(&failure).take().map_or_else(|| self.context.check_cancelled(), |(_, error)| Err(error))
    }

    /// It must not be used from inside a task.
    pub fn workers(&self) -> Workers<'_> {
        Workers(Some(self).filter(|_| self.context.budget.workers > 1))
    }

    /// `None` if the system refuses threads, which costs only time.
    fn threads(&self) -> Option<&ThreadPool> {
        let count = self.context.budget.workers - 1;
        let builder =
            || ThreadPoolBuilder::new().num_threads(count).stack_size(memory::stack_bytes(STACK_BYTES, count));
        self.threads.get_or_init(|| builder().build().ok()).as_ref()
    }
}

impl Workers<'_> {
    /// The items of a slice that are worth a task.
    const CHUNK_ITEMS: usize = 1 << 15;

    /// For work on this many rows, which may be too few to wake a thread for.
    pub fn for_rows(self, rows: usize) -> Self {
        Self(self.0.filter(|_| rows > Self::CHUNK_ITEMS))
    }

    pub fn are_several(self) -> bool {
        self.0.is_some()
    }

    /// The results are in the items' order.
    pub fn map<T: Send, U: Send>(self, items: Vec<T>, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
        let Some(scheduler) = self.0 else { return items.into_iter().map(work).collect() };
        let places: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        scheduler.run(0..places.len(), &|cursor| {
            while let Some(task) = cursor.next() {
                let (item, result) = &mut *lock(&places[task]);
                *result = item.take().map(&work).transpose()?;
            }
            Ok(())
        })?;
        Ok(places.iter().filter_map(|place| lock(place).1.take()).collect())
    }

    /// A vector of `len` items, whose chunks `fill` is given, each with its positions.
    pub fn fill<T>(self, len: usize, fill: impl Fn(Range<usize>, &mut [T]) + Sync) -> Result<Vec<T>>
    where
        T: Clone + Default + Send,
    {
        let mut items = vec![T::default(); len];
        let chunks = (0..).step_by(Self::CHUNK_ITEMS).zip(items.chunks_mut(Self::CHUNK_ITEMS));
        self.map(chunks.collect(), |(first, chunk): (usize, &mut [T])| {
            fill(first..first + chunk.len(), chunk);
            Ok(())
        })?;
        Ok(items)
    }
}

impl TaskCursor<'_> {
    /// The next task, which the caller must run. A thread's tasks come in order.
    pub fn next(&self) -> Option<usize> {
        let queue = self.queue;
        queue.context.monitor.tasks_done.add(usize::from(self.task.get().is_some()));
        queue.context.check_cancelled().ok()?;
        let claim = |next: usize| (next < queue.end.load(Relaxed)).then_some(next + 1);
        let task = queue.next.fetch_update(Relaxed, Relaxed, claim).ok()?;
        self.task.set(Some(task));
        CURRENT.set(Some((task, queue.useless.clone())));
        expr::begin_task(task, queue.seed);
        expr::set_budget(&queue.context.budget);
        Some(task)
    }

    /// Runs this thread's current task.
    pub fn run(&self, worker: &mut dyn Worker, task: usize, emit: &mut Emit) -> Result<()> {
        let exists = worker.run(task, &mut |batch| {
            self.check()?;
            if batch.rows == 0 { Ok(()) } else { emit(batch) }
        })?;
        if !exists {
            self.queue.end.fetch_min(task, Relaxed);
        }
        Ok(())
    }

    /// Fails if the statement is cancelled, or the current task has become useless.
    pub fn check(&self) -> Result<()> {
        self.queue.context.check_cancelled()?;
        if self.task.get() >= Some(self.queue.useless.load(Relaxed)) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Stops the tasks from this number on.
    pub fn abandon_from(&self, task: usize) {
        self.queue.end.fetch_min(task, Relaxed);
        self.queue.useless.fetch_min(task, Relaxed);
    }
}
