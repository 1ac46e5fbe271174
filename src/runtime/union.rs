//! Sets of tasks, one after another. A thread holds the state of one set at a time, and no rows.

use std::sync::Mutex;

use super::tasks::{FnWorker, Opened};
use super::turnstile::Turnstile;
use crate::context::lock;
use crate::data::{Emit, Tasks, Worker};

pub struct Union<'a> {
    inputs: Vec<Opened<'a>>,
    /// Where each input's tasks end, unless one is a stream.
    ends: Option<Vec<usize>>,
    /// If one is, tasks take the next input's next number in turn. Those past a stream's end are empty.
    turnstile: Turnstile,
    next: Mutex<(usize, usize)>,
}

impl<'a> Union<'a> {
    pub fn new(inputs: Vec<Opened<'a>>) -> Self {
        let mut total = 0_usize;
        let end = |input: &Opened| {
            total = total.checked_add(input.count()?)?;
            Some(total)
        };
        Self { ends: inputs.iter().map(end).collect(), inputs, turnstile: Turnstile::default(), next: Mutex::default() }
    }

    /// The input that a task belongs to, and its number there.
    fn locate(&self, task: usize) -> (usize, usize) {
        if let Some(ends) = &self.ends {
            let at = ends.partition_point(|&end| end <= task);
            return (at, task - at.checked_sub(1).map_or(0, |before| ends[before]));
        }
        self.turnstile.in_turn(task, || {
            let next = &mut *lock(&self.next);
            while self.inputs.get(next.0).is_some_and(|input| input.count() == Some(next.1)) {
                *next = (next.0 + 1, 0);
            }
            std::mem::replace(next, (next.0, next.1 + 1))
        })
    }
}

impl Tasks for Union<'_> {
    fn count(&self) -> Option<usize> {
        self.ends.as_ref().map(|ends| ends.last().copied().unwrap_or(0))
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut current = None::<(usize, Box<dyn Worker>)>;
        Box::new(FnWorker(move |task: usize, emit: &mut Emit| {
            let (at, own) = self.locate(task);
            let Some(input) = self.inputs.get(at) else { return Ok(false) };
            current.take_if(|(of, _)| *of != at);
            if !current.get_or_insert_with(|| (at, input.worker())).1.run(own, emit)? {
                let next = &mut *lock(&self.next);
                *next = (at + 1, 0).max(*next);
            }
            Ok(true)
        }))
    }
}
