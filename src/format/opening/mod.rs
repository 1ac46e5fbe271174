//! What every format is given to open a table with, and what it finds.

mod guesses;
mod names;
mod options;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use crate::context::Context;
use crate::data::Column;
use crate::error::{Error, Result, Revision, catch_panic};
use crate::format::statistics::Statistics;
use crate::storage::Input;
pub use guesses::{Cause, Guesses};
pub use names::{Names, match_names, unique_names};
pub use options::{Options, admit_row};

/// The formats that a table can be read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Csv,
    Parquet,
    Json,
    Lines,
    Ipc,
}

/// What earlier attempts at a statement found out about one table.
#[derive(Debug, Clone, Default)]
pub struct Lessons {
    /// What a [`Revision`] calls the table.
    pub key: String,
    /// Values that a guessed type did not hold, each after its column's name.
    pub values: Vec<(String, String)>,
    pub in_order: bool,
    pub escapes: bool,
    pub keeps_digits: bool,
    pub opens_all: bool,
    pub is_unsorted: bool,
    /// Those that the statement names, and that files have only on request.
    pub added_columns: Vec<String>,
    /// Some of [`Guesses::ambiguous`].
    pub other_readings: Vec<String>,
    /// Whether the statement did not bind to a provisional [`Schema`].
    pub looks_further: bool,
}

/// What every format is given to open its files with.
pub struct Opening<'a> {
    pub options: &'a Options,
    pub lessons: &'a Lessons,
    pub context: &'a Context,
}

/// A table without the columns of its paths.
pub struct Schema {
    pub columns: Vec<Column>,
    pub statistics: Statistics,
    pub guesses: Guesses,
}

impl Lessons {
    pub fn new(key: &str) -> Self {
        Self { key: key.into(), ..Self::default() }
    }

    /// False if there is nothing new in it.
    pub fn learn(&mut self, revision: &Revision) -> bool {
        let values = match revision {
            Revision::Widen { values, .. } => values,
            Revision::ReadInOrder { .. } => return !std::mem::replace(&mut self.in_order, true),
            Revision::Unescape { .. } => return !std::mem::replace(&mut self.escapes, true),
            Revision::AddColumn(name) => {
                let is_new = !self.added_columns.contains(name);
                self.added_columns.extend(is_new.then(|| name.clone()));
                return is_new;
            }
            Revision::Shuffle { .. } => return !std::mem::replace(&mut self.is_unsorted, true),
            Revision::KeepDigits => return !std::mem::replace(&mut self.keeps_digits, true),
            Revision::OpenAll { .. } => return !std::mem::replace(&mut self.opens_all, true),
        };
        let new: Vec<_> = values.iter().filter(|value| !self.values.contains(value)).cloned().collect();
        self.values.extend_from_slice(&new);
        !new.is_empty()
    }
}

impl Opening<'_> {
    pub fn each_input<T>(&self, inputs: &[Input], open: &mut dyn FnMut(&Input) -> Result<T>) -> Result<Vec<T>> {
        // An object store takes long to answer, so the next few files are asked for meanwhile.
        let mut prepared = inputs.iter().map(Input::prepare);
        let mut ahead: VecDeque<_> = prepared.by_ref().take(16).collect();
        let open = |input| {
            ahead.extend(prepared.next());
            let _held = ahead.pop_front();
            self.context.check_cancelled().and_then(|()| open(input))
        };
        inputs.iter().map(open).collect()
    }

    /// Gives `take` what `load` makes of each input, in order. Local files are loaded on all workers, each of which
    /// holds a few results.
    pub fn each_loaded<L: Send, T>(
        &self,
        inputs: &[Input],
        load: &(dyn Fn(&Input) -> Result<L> + Sync),
        take: &mut dyn FnMut(L) -> Result<T>,
    ) -> Result<Vec<T>> {
        const LEAST_FILES_PER_THREAD: usize = 4;
        const WAITING_RESULTS: usize = 2;
        let threads = self.context.budget.workers.min(inputs.len() / LEAST_FILES_PER_THREAD);
        if threads < 2 || !inputs.iter().all(Input::is_local) {
            return self.each_input(inputs, &mut |input| take(load(input)?));
        }
        std::thread::scope(|scope| {
            // Thread `n` has every `threads`th input from the `n`th. The calling thread is the first, and also does
            // the share of any that the system refuses.
            let spawn = |first: usize| {
                let (sender, results) = sync_channel(WAITING_RESULTS);
                let mut own = inputs.iter().skip(first).step_by(threads);
                let work = move || own.try_for_each(|input| sender.send(catch_panic(|| load(input))).ok());
                std::thread::Builder::new().spawn_scoped(scope, work).ok().map(|_| results)
            };
            let queues: Vec<_> = [None].into_iter().chain((1..threads).map(spawn)).collect();
            let next = |(input, queue): (_, &Option<Receiver<_>>)| {
                self.context.check_cancelled()?;
                take(queue.as_ref().map_or_else(|| load(input), |queue| queue.recv().map_err(Error::internal)?)?)
            };
            inputs.iter().zip(queues.iter().cycle()).map(next).collect()
        })
    }
}

/// Whether Hadoop, Spark or Hive would give a text file this name: `part-r-00000`, `part-00000` or `000000_0`.
pub fn is_job_part(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let is_numbered = match ["part-r-", "part-m-", "part-"].iter().find_map(|prefix| name.strip_prefix(prefix)) {
        Some(number) => digits(number) >= 5,
        None => digits(name) == 6 && name[6..].strip_prefix('_').is_some_and(|attempt| digits(attempt) > 0),
    };
    is_numbered && extension(name).is_empty()
}

/// In lower case, and before any that stands for compression.
pub fn extension(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let bare = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    bare.rsplit_once('.').map_or("", |(_, extension)| extension).into()
}
