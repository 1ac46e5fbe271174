//! Adds the tasks' counters up to the job's profile. Each task counts once, however often it ran.

use std::collections::BTreeMap;
use std::time::Instant;

use super::lower::Coordinator;
use super::protocol::StageCounts;
use crate::counters::{Counters, Profile, StageProfile};
use crate::job::{StageId, Work};
use crate::memory;

/// What comes before the number in the one notice that counts something.
const SKIPPED: &str = "ignore_errors skipped ";

impl Coordinator<'_> {
    /// Also passes on the tasks' notices.
    pub fn profile(&self, start: Instant) -> Profile {
        let mut stages = BTreeMap::<StageId, StageProfile>::new();
        let (mut peak_memory_bytes, mut skipped) = (memory::peak_bytes() as u64, BTreeMap::<&str, u64>::new());
        for round in self.dispatcher.rounds.iter().filter(|round| round.role.is_counted) {
            for (task, done) in round.reports.iter().enumerate().filter_map(|(task, done)| Some((task, done.as_ref()?)))
            {
                peak_memory_bytes = peak_memory_bytes.max(done.peak_memory_bytes);
                for counts in &done.stages {
                    let stage = stages.entry(counts.id).or_insert_with(|| self.blank(counts.id));
                    let is_reducing = round.role.reducing.contains(&counts.id);
                    add_counters(&mut stage.counters, &counts.counters, is_reducing);
                    if is_reducing {
                        add_reducers(stage, counts, self.partitions.contains_key(&counts.id).then_some(task));
                    }
                }
                for notice in &done.notices {
                    let count = |(table, rest): (_, &str)| Some((table, rest.split(' ').next()?.parse::<u64>().ok()?));
                    match notice.rsplit_once(SKIPPED).and_then(count) {
                        Some((table, rows)) => *skipped.entry(table).or_default() += rows,
                        None => self.context.notice(notice.clone()),
                    }
                }
            }
        }
        for (table, rows) in skipped {
            self.context.notice(format!("{table}{SKIPPED}{rows} row{}", if rows == 1 { "" } else { "s" }));
        }
        for round in &self.dispatcher.rounds {
            stages.get_mut(&round.role.stage).into_iter().for_each(|stage| stage.map_seconds += round.seconds);
            let reduced = round.role.reducing.first().and_then(|id| stages.get_mut(id));
            reduced.into_iter().for_each(|stage| stage.reduce_seconds += round.seconds);
        }
        if let Some(last) = self.job.last_shuffle()
            && let Some((output, last)) = stages.remove(&self.job.stages.len()).zip(stages.get_mut(&last))
        {
            last.counters.add_reported(&output.counters);
        }
        Profile { seconds: start.elapsed().as_secs_f64(), peak_memory_bytes, stages: stages.into_values().collect() }
    }

    fn blank(&self, id: StageId) -> StageProfile {
        let stage = self.job.stages.get(id);
        let reducers = match stage.map(|stage| &stage.work) {
            Some(Work::Shuffle(exchange)) => exchange.reducers,
            Some(Work::Top(_)) => 1,
            Some(Work::Join { build, .. }) => {
                self.job.build(*build).parts.or(self.partitions.get(&id).copied()).unwrap_or(0)
            }
            Some(Work::Materialize(_) | Work::Build(_) | Work::Sort(_)) | None => 0,
        };
        let partitioner = stage.filter(|_| reducers > 0).map_or("none", |stage| stage.partitioner.name()).into();
        StageProfile { partitioner, reducers, partition_rows: vec![0; reducers], id, ..StageProfile::default() }
    }
}

/// A reduce task maps its rows a second time, and a top-k's map task reduces them a first. Neither counts.
fn add_counters(total: &mut Counters, task: &Counters, is_reducing: bool) {
    if is_reducing {
        total.reduce_input_records += task.reduce_input_records;
        total.reduce_output_records += task.reduce_output_records;
    } else {
        total.map_input_records += task.map_input_records;
        total.map_output_records += task.map_output_records;
        total.combine_input_records += task.combine_input_records;
        total.combine_output_records += task.combine_output_records;
        total.shuffle_bytes += task.shuffle_bytes;
    }
    total.add_reported(task);
    total.spilled_records += task.spilled_records;
    total.spilled_bytes += task.spilled_bytes;
    total.merge_passes = total.merge_passes.max(task.merge_passes);
}

/// `own` is the reducer that the task is, if it does not know.
fn add_reducers(stage: &mut StageProfile, task: &StageCounts, own: Option<usize>) {
    let mut boundaries = task.boundaries.iter();
    for &(reducer, rows) in &task.partition_rows {
        let Some(total) = stage.partition_rows.get_mut(own.unwrap_or(reducer)) else { continue };
        // A reducer that several tasks share starts where the first of them does.
        let boundary = if reducer > 0 { boundaries.next() } else { None };
        stage.boundaries.extend(boundary.filter(|_| *total == 0).cloned());
        *total += rows;
    }
}
