//! A job: plain data that says what each stage maps, how it partitions and sorts, and what it reduces.
//!
//! Expressions here name columns by their position in a batch.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{Grouping, InPlace, JoinSpec, MergeJoin, Windowing};
use crate::data::{Order, PartitionerKind, Registered, Value};
use crate::expr::Expr;
use crate::plan::Transform;
use crate::settings::PartitionHash;
use crate::shuffle::sizing::Volume;
use crate::shuffle::{Partitioner, SortColumn};
use crate::sink::Layout;
use crate::table::source::Scan;

/// A position in [`Job::stages`].
pub type StageId = usize;
/// Tells a job's scans apart.
pub type ScanId = usize;

/// With more reducers, a partial sort's would each have too few buckets.
const MOST_PARTIAL_SORT_REDUCERS: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// In running order. A stage reads only those before it.
    pub stages: Vec<Stage>,
    /// Emits the result's columns, and then any that `part_column` and `key_columns` name.
    pub output: Pipeline,
    /// The number of the result's columns.
    pub width: usize,
    /// Each row's reducer, if the output is divided by them.
    pub part_column: Option<usize>,
    /// The keys that each part is sorted by, if its first and last are to be noted.
    pub key_columns: Vec<SortColumn>,
    pub layout: Layout,
    /// Of `random()`, so that a task that is run again gives the same rows.
    pub seed: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stage {
    pub work: Work,
    /// As in the profile. A join's is `none` if it turns out to need no shuffle.
    pub partitioner: PartitionerKind,
    /// The stage that plans and profiles show it in: itself, unless it only prepares its reader's input. Past
    /// the last stage is the output.
    pub reported_with: StageId,
    /// For `EXPLAIN`: each phase after the map, and what it does.
    pub phases: Vec<(String, String)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Work {
    Shuffle(Box<Exchange>),
    Top(Box<TopStage>),
    /// Reads the right side of a later stage's join.
    Build(Box<JoinBuild>),
    /// Joins the left side to what the stage `build` has read.
    Join {
        map: Pipeline,
        build: StageId,
    },
    /// Rows that are stored in order, for several readers.
    Materialize(Pipeline),
    /// Sorts what reducers have produced. No row changes its reducer.
    Sort(Box<Exchange>),
}

/// The first `limit` rows in order. Each worker keeps its best, and one reducer merges them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TopStage {
    pub map: Pipeline,
    pub keys: Vec<SortColumn>,
    pub limit: usize,
    /// Where the first key's cutoff can be tested.
    pub filters: Vec<FilterTarget>,
}

/// A scan that may drop the rows whose key a later stage is known to have no use for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FilterTarget {
    pub scan: ScanId,
    /// Over the table's columns.
    pub key: Expr,
    /// Whether another stage works on the scan's rows before they reach the filter's own.
    pub is_indirect: bool,
}

/// Rows in order, as tasks that need nothing from each other.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pipeline {
    pub input: Input,
    pub steps: Vec<Step>,
    /// After the last step.
    pub types: Vec<DataType>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    Scan(ScanId, Scan),
    Values {
        types: Vec<DataType>,
        rows: Vec<Vec<Expr>>,
    },
    /// A stage's output. Its reducers feed this pipeline directly, in the same tasks.
    Stage(StageId),
    Merge(Box<MergeJoin>),
    /// One pipeline after another.
    Union(Vec<Pipeline>),
    Limit {
        input: Box<Pipeline>,
        offset: u64,
        limit: Option<u64>,
    },
    /// On a cluster: rows that tasks of other processes made.
    Fed(Fed),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fed {
    /// Tells apart the sets of rows that one task is fed.
    pub feed: usize,
    pub types: Vec<DataType>,
    /// Whether they count as their reader's input.
    pub is_input: bool,
}

/// Work on a task's rows, as they pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// For `EXPLAIN`. Empty if the step only rearranges columns.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    /// Emits the `keep` columns of the rows that pass.
    Filter {
        predicate: Expr,
        keep: Vec<usize>,
    },
    Project(Vec<Expr>),
    Reduce(Box<InPlace>),
    /// Emits the `keep` columns and then the lists' items, for each item of a row's longest list.
    Unnest {
        lists: Vec<Expr>,
        keep: Vec<usize>,
    },
    /// Emits a batch once for each projection.
    Expand(Vec<Vec<Expr>>),
    Transform(TransformStep),
}

/// Gives a task's leading columns to a user's code.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TransformStep {
    pub transform: Arc<Transform>,
    /// How many tasks there are, if each is one whole reducer.
    pub reducers: Option<usize>,
    /// Whether each row that is emitted ends with its reducer's number.
    pub emits_part: bool,
    /// On a cluster: the number, among all, of this process's first task.
    pub first_partition: usize,
}

/// A shuffle: map, combine, partition, sort, reduce.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub map: Pipeline,
    /// `map` with only the columns that place a row, if it is a scan that can be sampled ahead.
    pub sample: Option<Pipeline>,
    /// The map's output.
    pub expected: Volume,
    /// What is shuffled: the leading columns of the combiner's output, or else of the map's. Under
    /// [`Partition::Numbered`], the row's reducer follows them.
    pub types: Vec<DataType>,
    pub partition: Partition,
    pub reducers: usize,
    /// The order of a reducer's input, which starts with the reducer's number if the rows have one.
    /// Empty if the reducer needs none.
    pub sort: Vec<SortColumn>,
    /// Rows that tie on this many leading keys of `sort` stay together.
    pub range_keys: usize,
    pub reduce: Reduce,
    /// Whether each row that is emitted ends with its reducer's number.
    pub emits_part: bool,
    /// Whether each reduce task is exactly one reducer, as in Hadoop. If not, threads share a reducer's work.
    pub has_whole_reducers: bool,
    /// On a cluster: that the map's rows are some of a larger shuffle's, and have been combined already.
    pub share: Option<Share>,
}

/// Which of a task's rows are its own, under [`Partition::Range`]. It drops the others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    pub reducer: usize,
    /// Among the task's sorted rows. Rows that tie go with the first of them.
    pub ranks: Range<usize>,
}

/// Decides which reducer receives each row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Partition {
    /// By the fast hash of these columns. Promises no order between reducers.
    Hash(Vec<usize>),
    /// Gives each reducer an equal share of the sorted rows. Unless `split_ties`, a share grows to
    /// take in the rows that tie with its last.
    Range { split_ties: bool },
    /// By a number that is worked out for each row. Reducers' outputs follow one another.
    Numbered { rule: Rule, args: Vec<Expr> },
}

/// Turns a row's arguments into its reducer's number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Rule {
    Hash(PartitionHash),
    /// The one argument is the number.
    Given,
    Custom(Registered<dyn Partitioner>),
    /// How many of the bounds sort at or before the one argument.
    Splits {
        bounds: Vec<Value>,
        order: Order,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reduce {
    Identity,
    /// Passes the rows on, with all that share a hash in one task.
    WholeGroups,
    Group(Grouping),
    Window {
        windowing: Windowing,
        has_combiner: bool,
    },
}

/// The right side is read first. If it is small, it is broadcast to the left side's map tasks.
/// If not, both sides are shuffled by the hash of their keys.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JoinBuild {
    pub map: Pipeline,
    pub spec: JoinSpec,
    pub expected_left: Volume,
    pub expected_right: Volume,
    /// Reducers that the output must be divided by. Each row then ends with its reducer's number.
    pub parts: Option<usize>,
    /// For each key, where the left side's can be tested against the right's.
    pub filters: Vec<Vec<FilterTarget>>,
}

impl Job {
    /// The stage whose reducers also run [`Job::output`]. If none does, that is a map-only stage.
    pub fn last_shuffle(&self) -> Option<StageId> {
        let mut pipeline = &self.output;
        loop {
            pipeline = match &pipeline.input {
                Input::Limit { input, .. } => input,
                Input::Stage(id) => match &self.stages[*id].work {
                    Work::Sort(sort) => &sort.map,
                    Work::Shuffle(_) | Work::Top(_) => return Some(*id),
                    Work::Join { build, .. } => return self.build(*build).parts.map(|_| *id),
                    Work::Materialize(_) | Work::Build(_) => return None,
                },
                _ => return None,
            };
        }
    }

    /// What plans call a stage, or past the last one, a map-only output. It counts from 1.
    pub fn number(&self, id: StageId) -> usize {
        1 + self.stages.iter().zip(0..id).filter(|(stage, earlier)| stage.reported_with == *earlier).count()
    }

    /// The stage that a [`Work::Join`] names.
    pub fn build(&self, id: StageId) -> &JoinBuild {
        let Work::Build(build) = &self.stages[id].work else { unreachable!("a join names a build") };
        build
    }
}

impl Work {
    pub fn map(&self) -> &Pipeline {
        match self {
            Self::Shuffle(exchange) | Self::Sort(exchange) => &exchange.map,
            Self::Top(top) => &top.map,
            Self::Build(build) => &build.map,
            Self::Join { map, .. } | Self::Materialize(map) => map,
        }
    }

    pub fn map_mut(&mut self) -> &mut Pipeline {
        match self {
            Self::Shuffle(exchange) | Self::Sort(exchange) => &mut exchange.map,
            Self::Top(top) => &mut top.map,
            Self::Build(build) => &mut build.map,
            Self::Join { map, .. } | Self::Materialize(map) => map,
        }
    }

    /// Once for each time that it reads them.
    pub fn stages_read(&self) -> Vec<StageId> {
        let build = if let Self::Join { build, .. } = self { Some(*build) } else { None };
        self.map().stages_read().into_iter().chain(build).collect()
    }
}

impl Pipeline {
    /// The rows of `input` as they are.
    pub fn new(input: Input, types: Vec<DataType>) -> Self {
        Self { input, steps: Vec::new(), types }
    }

    /// Its steps that run a user's code, and those under any union or limit.
    pub fn transforms_mut(&mut self) -> Vec<&mut TransformStep> {
        let mut found: Vec<_> = match &mut self.input {
            Input::Union(pipelines) => pipelines.iter_mut().flat_map(Self::transforms_mut).collect(),
            Input::Limit { input, .. } => input.transforms_mut(),
            _ => Vec::new(),
        };
        found.extend(
            self.steps
                .iter_mut()
                .filter_map(|step| if let Action::Transform(step) = &mut step.action { Some(step) } else { None }),
        );
        found
    }

    /// Where its rows come from, past any union or limit.
    pub fn sources(&self) -> Vec<&Input> {
        match &self.input {
            Input::Union(pipelines) => pipelines.iter().flat_map(Self::sources).collect(),
            Input::Limit { input, .. } => input.sources(),
            Input::Merge(join) => [join.left.sources(), join.right.sources()].concat(),
            source => vec![source],
        }
    }

    pub fn stages_read(&self) -> Vec<StageId> {
        self.sources()
            .into_iter()
            .filter_map(|input| if let Input::Stage(id) = input { Some(*id) } else { None })
            .collect()
    }
}

impl Exchange {
    /// A stable sort of `map` by `keys`.
    pub fn sorting(map: Pipeline, keys: Vec<SortColumn>, expected: Volume) -> Self {
        Self {
            types: map.types.clone(),
            map,
            sample: None,
            expected,
            partition: Partition::Range { split_ties: false },
            reducers: 1,
            range_keys: keys.len(),
            sort: keys,
            reduce: Reduce::Identity,
            emits_part: false,
            has_whole_reducers: false,
            share: None,
        }
    }

    /// The columns that a reducer takes.
    pub fn width(&self) -> usize {
        self.types.len() - usize::from(matches!(self.partition, Partition::Numbered { .. }))
    }

    /// Whether it is a `SORT BY` among a few reducers: the keys are hashed just as they are sorted.
    pub fn is_partial_sort(&self) -> bool {
        let Partition::Numbered { rule: Rule::Hash(PartitionHash::Fast), args } = &self.partition else { return false };
        let keys = self.sort[1..self.range_keys].iter().map(|&(at, _)| Expr::Column(at, self.types[at].clone()));
        self.reducers <= MOST_PARTIAL_SORT_REDUCERS && self.share.is_none() && keys.eq(args.iter().cloned())
    }

    pub fn has_combiner(&self) -> bool {
        match &self.reduce {
            Reduce::Identity | Reduce::WholeGroups => false,
            Reduce::Group(grouping) => grouping.has_combiner(),
            Reduce::Window { has_combiner, .. } => *has_combiner,
        }
    }

    /// Whether rows that tie must reach the reducer in input order.
    pub fn is_stable(&self) -> bool {
        !matches!(&self.reduce, Reduce::Group(grouping) if !grouping.is_order_sensitive())
    }
}
