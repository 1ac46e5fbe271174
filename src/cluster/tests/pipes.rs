//! A cluster in this process. As on Spark, a task has only the bytes that it is given, its blocks
//! come in no order, and it may run twice.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::cluster::protocol::{self, LAST};
use crate::cluster::task;
use crate::cluster::transport::{Event, Round, Transport, Window};
use crate::context::lock;
use crate::error::Result;

type Blocks = Vec<(u32, Vec<u8>)>;

#[derive(Default)]
pub struct Pipes {
    rounds: Vec<Round>,
    attachments: HashMap<usize, Vec<Vec<u8>>>,
    outputs: HashMap<(usize, usize), Blocks>,
    /// The round and number of each task that has run.
    pub log: Arc<Mutex<Vec<(usize, usize)>>>,
}

impl Pipes {
    fn run(&mut self, id: usize, number: usize, watch: &mut dyn FnMut(Event) -> Result<()>) -> Result<Blocks> {
        if let Some(blocks) = self.outputs.get(&(id, number)) {
            return Ok(blocks.clone());
        }
        let round = self.rounds[id].clone();
        let attached = round.attachments.iter().filter_map(|feed| self.attachments.get(feed));
        let mut fed: Vec<_> = attached.flatten().cloned().collect();
        for &feeder in &round.inputs {
            for map in 0..self.rounds[feeder].tasks {
                for (partition, block) in self.run(feeder, map, watch)? {
                    assert!((partition as usize) < round.tasks, "Spark would wrap the partition around");
                    fed.extend((partition as usize == number).then_some(block));
                }
            }
        }
        lock(&self.log).push((id, number));
        fed.sort_by_key(|block| crc32fast::hash(block));
        let mut blocks = attempt(&round, number, &fed, watch)?;
        if number == 1 {
            fed.reverse();
            let first = std::mem::replace(&mut blocks, attempt(&round, number, &fed, watch)?);
            assert!(first == blocks, "a second attempt gave other blocks");
        }
        self.outputs.insert((id, number), blocks.clone());
        Ok(blocks)
    }
}

fn attempt(
    round: &Round,
    number: usize,
    fed: &[Vec<u8>],
    watch: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<Blocks> {
    let (mut input, mut output, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
    protocol::write_message(&mut input, number as u32, &[&round.assignment]).unwrap();
    fed.iter().for_each(|block| protocol::write_message(&mut input, 0, &[block]).unwrap());
    protocol::write_message(&mut input, LAST, &[]).unwrap();
    task::serve(&mut &input[..], &mut output, &|_| {}).unwrap();
    let mut output = &output[..];
    loop {
        match protocol::read_message(&mut output).unwrap() {
            (LAST, report) => return watch(Event::Report(report)).map(|()| blocks),
            block => blocks.push(block),
        }
    }
}

impl Transport for Pipes {
    fn attach(&mut self, feed: usize, block: &[u8]) -> Result<()> {
        self.attachments.entry(feed).or_default().push(block.into());
        Ok(())
    }

    fn declare(&mut self, round: Round) -> Result<()> {
        self.rounds.push(round);
        Ok(())
    }

    fn collect(&mut self, round: usize, windows: &[Window], watch: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        for &Window { task, start, end } in windows {
            let mut offset = 0;
            for (_, bytes) in self.run(round, task, watch)? {
                offset += bytes.len();
                if start < offset && offset <= end {
                    watch(Event::Block { task, bytes })?;
                }
            }
        }
        Ok(())
    }

    fn forget(&mut self) {
        *self = Self { log: self.log.clone(), ..Self::default() };
    }
}
