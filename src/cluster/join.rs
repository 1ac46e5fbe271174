//! A join on the cluster, and the other rows that the coordinator sends to tasks.
//!
//! A right side that proves small is fetched and attached to the left side's tasks. Otherwise both
//! sides are shuffled by the hash of their keys.

use super::lower::{Coordinator, Fragment, MOST_TASKS, fed, passing, per_task, reading, total_tasks};
use super::protocol::{Outlet, Reader, Route, Target};
use super::task;
use crate::error::{Error, ErrorKind, Result};
use crate::expr::Expr;
use crate::job::{Action, Input, JoinBuild, JoinSide, ScanId, StageId, Step, Work};
use crate::memory::{MIB, format_size};
use crate::runtime::Runtime;
use crate::table::SessionTable;
use crate::table::source::Scan;

/// The driver and every task's launcher hold an attachment whole.
const MOST_BROADCAST_BYTES: usize = 64 * MIB;
const MOST_TABLE_BYTES: usize = 1024 * MIB;

impl Coordinator<'_> {
    pub fn lower_join(
        &mut self,
        id: StageId,
        build: StageId,
        left: Vec<Fragment>,
        right: &[Fragment],
    ) -> Result<Vec<Fragment>> {
        let join = self.job.build(build);
        let spec = &join.spec;
        let mut types: Vec<_> =
            [&spec.left.types[..], &spec.right.types, &[arrow::datatypes::DataType::Boolean]].concat();
        types = spec.output.iter().map(|&at| types[at].clone()).collect();
        let joined = |mut fragment: Fragment, map, parts| {
            let expected_left = per_task(join.expected_left, fragment.tasks);
            fragment
                .stages
                .insert(build, Work::Build(Box::new(JoinBuild { map, expected_left, parts, ..join.clone() })));
            fragment.reducing.push(id);
            fragment.through(id, &types, |map| Work::Join { map, build })
        };
        // Right rows that wait for the whole left side must meet it in one task.
        if join.parts.is_none()
            && (!spec.emits_right_last() || total_tasks(&left) == 1)
            && let Some(feed) = self.broadcast(id, join, right)?
        {
            let attached = |mut fragment: Fragment| {
                fragment.attachments.push(feed);
                joined(fragment, fed(feed, &spec.right.types, false), None)
            };
            return Ok(left.into_iter().map(attached).collect());
        }

        let by_size = self.tasks_for(join.expected_left.bytes.saturating_add(join.expected_right.bytes));
        let partitions = match join.parts {
            _ if spec.left.keys.is_empty() => 1,
            Some(parts) => parts,
            None => by_size.max(total_tasks(&left)).max(total_tasks(right)).min(MOST_TASKS),
        };
        let mut send = |fragments: &[Fragment], side: &JoinSide| {
            let route = Route::Hash { keys: side.keys.clone(), partitions, are_reducers: join.parts.is_some() };
            self.send(fragments, &passing(&side.types), Reader::Map(id), route)
        };
        let (right, mut left) = (send(right, &spec.right)?, send(&left, &spec.left)?);
        left.inputs.extend(right.inputs);
        if join.parts.is_some() {
            return Ok(vec![joined(left, right.pipeline, join.parts)]);
        }
        // Each task is one reducer, which then has no use for its number.
        self.partitions.insert(id, partitions);
        let mut fragment = joined(left, right.pipeline, Some(1));
        let columns = types.iter().enumerate().map(|(at, data_type)| Expr::Column(at, data_type.clone()));
        fragment.pipeline.steps.push(Step { action: Action::Project(columns.collect()), text: String::new() });
        Ok(vec![fragment.within(|pipeline| Input::Union(vec![pipeline]))])
    }

    /// Makes an attachment of the right side, if it is small.
    fn broadcast(&mut self, id: StageId, join: &JoinBuild, right: &[Fragment]) -> Result<Option<usize>> {
        let limit_bytes = (self.task_context.budget.shared_bytes / 4).min(MOST_BROADCAST_BYTES);
        // With no keys, the other way is a single task.
        if join.expected_right.bytes > 4 * limit_bytes && !join.spec.left.keys.is_empty() {
            return Ok(None);
        }
        let (feed, mut blocks, mut bytes) = (self.fresh(), Vec::new(), 0);
        let target = Target::Blocks { feed, route: Route::Coordinator };
        let rounds = self.map(right, &passing(&join.spec.right.types), Reader::Map(id), target)?;
        let fetched = rounds.iter().try_for_each(|&round| {
            self.dispatcher.fetch(round, false, &mut |block| {
                bytes += block.len();
                blocks.push(block);
                if bytes > limit_bytes { Err(Error::closed()) } else { Ok(()) }
            })
        });
        if bytes > limit_bytes {
            rounds.iter().for_each(|&round| self.dispatcher.rounds[round].role.is_counted = false);
            return Ok(None);
        }
        fetched?;
        blocks.iter().try_for_each(|block| self.dispatcher.transport.attach(feed, block))?;
        Ok(Some(feed))
    }

    /// A table of the session is scanned here, and attached to one task.
    pub fn send_table(&mut self, id: ScanId, scan: &Scan) -> Result<Fragment> {
        if SessionTable::rows_of(&*scan.source).is_some_and(|rows| rows.bytes() > MOST_TABLE_BYTES) {
            let (name, limit) = (scan.source.name(), format_size(MOST_TABLE_BYTES as u64));
            let message = format!("cannot run on a cluster: the table {name} is kept here, and is larger than {limit}");
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("COPY its rows to a folder that the executors can read, or make it a view"));
        }
        let types: Vec<_> = scan.columns.iter().map(|&at| scan.source.columns()[at].data_type.clone()).collect();
        let (feed, mut fragment) =
            (self.fresh(), self.fragment(reading(Input::Scan(id, scan.clone()), &types), 1, Vec::new()));
        let target = Target::Blocks { feed, route: Route::Coordinator };
        let outlet = Outlet::Map { exchange: Box::new(passing(&types)), reader: Reader::Nobody, target };
        let job = self.job_of(&fragment, 1);
        let transport = &mut *self.dispatcher.transport;
        let mut attach = |_, block: &[&[u8]]| transport.attach(feed, &block.concat());
        task::perform(&Runtime::new(&job, &self.task_context), &outlet, 0, &mut attach)?;
        (fragment.pipeline, fragment.attachments) = (fed(feed, &types, true), vec![feed]);
        Ok(fragment)
    }
}
