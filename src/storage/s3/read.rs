//! Reads an object by ranges, several at once and ahead of the reader.
//!
//! A request takes tens of milliseconds, so readers say what they will read next. Each such range is
//! a [`Span`], which keeps a few requests ahead of its reader. An open object holds no more than its
//! `window_bytes`, or for very many spans, two of the least requests for each.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Address, Bucket, Entry, Task};
use crate::context::{Context, Monitor, lock};
use crate::error::Result;
use crate::memory::{KIB, MIB};
use crate::storage::Expected;

/// A smaller request takes no less time, and a gap this small is not worth another.
const LEAST_REQUEST_BYTES: u64 = 16 * KIB as u64;
const MOST_REQUEST_BYTES: u64 = 4 * MIB as u64;
/// An object up to this size is fetched whole. Of a larger one, half as much is fetched to open it.
const SMALL_BYTES: u64 = 256 * KIB as u64;

/// An object as it was when it was listed. It holds no credentials.
#[derive(Debug, Serialize, Deserialize)]
pub struct Object {
    pub address: Address,
    pub size: u64,
    /// Every read asks for this version, so that a change is an error and never a mixture.
    pub tag: Option<String>,
    window_bytes: u64,
    #[serde(skip)]
    monitor: Arc<Monitor>,
    #[serde(skip)]
    prepared: Mutex<Weak<Mutex<Span>>>,
}

impl Object {
    pub fn new(bucket: &str, Entry { key, size, tag }: Entry, context: &Context) -> Self {
        let window_bytes = (context.budget.reader_bytes() / 2).clamp(MIB, 64 * MIB) as u64;
        let (address, monitor) = (Address { bucket: bucket.into(), key }, context.monitor.clone());
        Self { address, size, tag, window_bytes, monitor, prepared: Mutex::default() }
    }

    pub fn open(self: &Arc<Self>) -> Result<ObjectReader> {
        let whole = (self.size <= SMALL_BYTES).then(|| Span::kept(0..self.size));
        let bucket = Bucket::for_reading(&self.address.bucket)?;
        Ok(ObjectReader { object: self.clone(), bucket, spans: Mutex::new(whole.into_iter().collect()) })
    }

    /// Starts to fetch the footer or the first lines, for every reader until the result is dropped.
    pub fn prepare(self: &Arc<Self>) -> Result<impl Send + use<>> {
        let is_parquet = [".parquet", ".parq", ".pq"].iter().any(|end| self.address.key.ends_with(end));
        let mut span = Span::kept(match self.size {
            size @ ..=SMALL_BYTES => 0..size,
            size if is_parquet => size - SMALL_BYTES / 2..size,
            _ => 0..SMALL_BYTES / 2,
        });
        span.start(&self.open()?);
        let span = Arc::new(Mutex::new(span));
        *lock(&self.prepared) = Arc::downgrade(&span);
        Ok(span)
    }
}

pub struct ObjectReader {
    object: Arc<Object>,
    bucket: Bucket,
    /// By their starts.
    spans: Mutex<Vec<Span>>,
}

impl fmt::Debug for ObjectReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

impl ObjectReader {
    /// A range that was expected before keeps what it has fetched.
    pub fn expect(&self, mut expected: Vec<Expected>) {
        let Object { size, window_bytes, .. } = *self.object;
        if size <= SMALL_BYTES {
            return;
        }
        expected.iter_mut().for_each(|(range, _)| range.end = range.end.min(size));
        expected.retain(|(range, _)| !range.is_empty());
        expected.sort_by_key(|(range, _)| range.start);
        let total: u64 = expected.iter().map(|(range, _)| range.end - range.start).sum();
        // What fits is kept whole, so that neighbours can share a request.
        let fits = total <= window_bytes;
        expected.dedup_by(|(next, next_likely), (range, likely)| {
            let joins = fits && next.start <= range.end.min(*likely) + LEAST_REQUEST_BYTES;
            if joins {
                (range.end, *likely) = (range.end.max(next.end), *next_likely);
            }
            joins
        });
        let mut spans = lock(&self.spans);
        let mut earlier = std::mem::take(&mut *spans);
        for (range, likely_end) in expected {
            let share = u128::from(window_bytes) * u128::from(range.end - range.start) / u128::from(total);
            let mut span = match earlier.iter().position(|span| span.range == range) {
                Some(at) => earlier.swap_remove(at),
                None if fits => Span::kept(range),
                None => Span::passing(range, share as u64),
            };
            span.likely_end = likely_end;
            // What opening the table has fetched may be all that is wanted.
            if lock(&self.object.prepared).strong_count() == 0 {
                span.start(self);
            }
            spans.push(span);
        }
    }

    pub fn read_at(&self, mut bytes: &mut [u8], mut offset: u64) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.object.size && !bytes.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (prepared, mut spans) = (lock(&self.object.prepared).upgrade(), lock(&self.spans));
        let mut prepared = prepared.as_deref().map(lock);
        while !bytes.is_empty() {
            let before = spans.partition_point(|span| span.range.start <= offset);
            let mut known = prepared.as_deref_mut().into_iter().chain(spans[..before].iter_mut().rev().take(2));
            let read = match known.find(|span| span.reaches(offset)) {
                Some(span) => span.read(self, bytes, offset),
                None => Span::passing(offset..offset + bytes.len() as u64, self.object.window_bytes)
                    .read(self, bytes, offset),
            };
            let length = read.map_err(io::Error::other)?;
            (bytes, offset) = (&mut bytes[length..], offset + length as u64);
        }
        Ok(())
    }

    fn request(&self, range: Range<u64>) -> Request {
        let (object, bucket, wanted) = (self.object.clone(), self.bucket.clone(), range.clone());
        let task = Task::start(async move { bucket.get_range(&object.address.key, object.tag.clone(), wanted).await });
        Request { range, task, answer: None }
    }
}

/// A range of the object, and the requests for some neighbouring stretches of it.
#[derive(Debug)]
struct Span {
    range: Range<u64>,
    /// It fetches ahead at full speed up to here, and past that, as reading shows that it goes on.
    likely_end: u64,
    /// How far requests may run ahead of the reader. With none, the whole range is held.
    lead_bytes: Option<u64>,
    requests: VecDeque<Request>,
    /// Where the next request starts.
    next: u64,
}

#[derive(Debug)]
struct Request {
    range: Range<u64>,
    task: Task<Bytes>,
    answer: Option<Result<Bytes>>,
}

impl Span {
    fn kept(range: Range<u64>) -> Self {
        Self { likely_end: range.end, lead_bytes: None, requests: VecDeque::new(), next: range.start, range }
    }

    /// It lets go of what has been read.
    fn passing(range: Range<u64>, lead_bytes: u64) -> Self {
        Self { lead_bytes: Some(lead_bytes.max(2 * LEAST_REQUEST_BYTES)), ..Self::kept(range) }
    }

    fn first_held(&self) -> u64 {
        self.requests.front().map_or(self.next, |request| request.range.start)
    }

    fn reaches(&self, offset: u64) -> bool {
        (self.first_held()..self.range.end).contains(&offset)
    }

    fn start(&mut self, reader: &ObjectReader) {
        self.fetch(reader, self.first_held(), self.likely_end);
    }

    /// Asks for the bytes up to `goal`, as far as the lead over `position` allows.
    fn fetch(&mut self, reader: &ObjectReader, position: u64, goal: u64) {
        let step = self
            .lead_bytes
            .map_or(MOST_REQUEST_BYTES / 2, |lead| (lead / 4).clamp(LEAST_REQUEST_BYTES, MOST_REQUEST_BYTES));
        let limit = self.lead_bytes.map_or(u64::MAX, |lead| position + lead - step);
        while self.next < goal.min(self.range.end) && self.next <= limit {
            // Requests grow with what has been read, so that a goal that creeps forward does not make them tiny.
            let least = (self.next.saturating_sub(self.likely_end)).max(LEAST_REQUEST_BYTES);
            let end = self.range.end.min(self.next + (goal - self.next).max(least).min(step));
            self.requests.push_back(reader.request(self.next..end));
            self.next = end;
        }
    }

    /// Fills the start of `bytes`, and returns how much.
    fn read(&mut self, reader: &ObjectReader, bytes: &mut [u8], offset: u64) -> Result<usize> {
        let (wanted_end, mut position) = (self.range.end.min(offset + bytes.len() as u64), offset);
        let goal = self.likely_end.max(wanted_end + offset.saturating_sub(self.likely_end));
        while position < wanted_end {
            if self.lead_bytes.is_some() {
                self.requests.drain(..self.requests.partition_point(|request| request.range.end <= position));
                self.next = self.next.max(position);
            }
            self.fetch(reader, position, goal);
            let at = self.requests.partition_point(|request| request.range.end <= position);
            let Request { range, task, answer } = &mut self.requests[at];
            let held = answer.get_or_insert_with(|| task.wait(&reader.object.monitor)).clone()?;
            let end = range.end.min(wanted_end);
            bytes[(position - offset) as usize..(end - offset) as usize]
                .copy_from_slice(&held[(position - range.start) as usize..(end - range.start) as usize]);
            position = end;
        }
        Ok((position - offset) as usize)
    }
}
