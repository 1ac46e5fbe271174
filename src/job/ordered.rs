//! Leaves a shuffle out where its input is sorted already.
//!
//! A sorted table can be read in ranges of its first key. Each task then has whole groups of any keys that include
//! that one, in order, and can reduce them as they pass. Two such tables, cut at the same keys, are joined task by task.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::compile::{Compiler, volume};
use super::requirement::Requirement;
use super::{Action, Grouping, Input, JoinSpec, Pipeline, Reduce, Step};
use crate::data::{Order, Value};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::memory::Budget;
use crate::plan::{Join, JoinKind, Plan};
use crate::settings::PartitionHash;
use crate::shuffle::SortColumn;
use crate::shuffle::sizing::Volume;
use crate::table::order::{Division, FEW_ROWS, KeyRanges, TableOrder};

/// With this many rows to a group, a combiner leaves little to shuffle.
const LARGE_GROUP_ROWS: usize = 64;
/// A join's right side is better broadcast if it has fewer rows than this, or is this many times smaller than the left,
/// since its keys then filter the left side's scan.
const LEAST_MERGED_ROWS: usize = 1 << 16;
const FAR_SMALLER: usize = 32;
/// A left side is compiled on trial, so each join in it may double the work.
const MOST_NESTED_JOINS: usize = 4;

/// A reducer that runs in the tasks of its input, each of which has whole groups.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InPlace {
    /// The input's.
    pub types: Vec<DataType>,
    /// The order that the reducer needs.
    pub keys: Vec<SortColumn>,
    /// The input is sorted by this many of them, and at least one.
    pub sorted_keys: usize,
    pub reduce: Reduce,
}

/// Both sides are sorted one way by the join's key at position `key`, and their tasks are the same ranges of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MergeJoin {
    pub left: Pipeline,
    pub right: Pipeline,
    pub spec: JoinSpec,
    pub key: usize,
    pub order: Order,
    /// The key's position in the output, if a later step needs the rows sorted by it.
    pub sorts_by: Option<usize>,
    /// For `EXPLAIN`.
    pub text: String,
}

impl MergeJoin {
    /// Where the output has the key of a side whose columns are never padded with NULLs.
    fn key_in_output(&self) -> Option<usize> {
        let JoinSpec { kind, left, right, output, .. } = &self.spec;
        let keeps_right = matches!(kind, JoinKind::Inner | JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti);
        output.iter().position(|&at| {
            at == left.keys[self.key] && !self.spec.emits_right_last()
                || at == left.types.len() + right.keys[self.key] && keeps_right
        })
    }
}

/// The order of a pipeline's rows, if its tables are read in ranges.
struct Sorted {
    /// Several for a merge join.
    tables: Vec<TableOrder>,
    /// Positions among the pipeline's columns. Unless the tables are read in ranges already, they stand for the first
    /// keys of the only one.
    keys: Vec<SortColumn>,
    /// The first key's.
    name: String,
    row_bytes: usize,
}

fn is_column(expr: &Expr, column: usize) -> bool {
    matches!(expr, Expr::Column(read, _) if *read == column)
}

/// Whether it is an integer column in a larger type, which keeps its values and so its order.
fn is_widened(expr: &Expr, column: usize) -> bool {
    let Expr::Cast { input, to, .. } = expr else { return false };
    let from = input.data_type();
    is_column(input, column)
        && from.is_integer()
        && to.is_signed_integer()
        && from.primitive_width() < to.primitive_width()
}

impl Sorted {
    fn of(pipeline: &Pipeline) -> Option<Self> {
        let moved = |keys: &[SortColumn], place: &dyn Fn(usize) -> Option<usize>| {
            Vec::from_iter(keys.iter().map_while(|&(at, order)| Some((place(at)?, order))))
        };
        let kept = |keys: &[SortColumn], keep: &[usize]| moved(keys, &|at| keep.iter().position(|&kept| kept == at));
        let Self { tables, mut keys, name, row_bytes } = match &pipeline.input {
            Input::Scan(_, scan) => {
                let table = scan.source.order(scan)?;
                Self {
                    keys: kept(&table.keys, &scan.columns),
                    name: scan.source.columns()[table.keys[0].0].name.clone(),
                    row_bytes: scan.source.statistics().row_bytes(scan.columns.iter().copied()) as usize,
                    tables: vec![table],
                }
            }
            Input::Merge(join) => {
                let (mut left, right) = (Self::of(&join.left)?, Self::of(&join.right)?);
                left.tables.extend(right.tables);
                let keys = vec![(join.key_in_output()?, join.order)];
                Self { keys, row_bytes: left.row_bytes.max(right.row_bytes), ..left }
            }
            _ => return None,
        };
        for step in &pipeline.steps {
            keys = match &step.action {
                Action::Filter { keep, .. } | Action::Unnest { keep, .. } => kept(&keys, keep),
                Action::Project(exprs) => moved(&keys, &|at| {
                    let position = |is_it: fn(&Expr, usize) -> bool| exprs.iter().position(|expr| is_it(expr, at));
                    position(is_column).or_else(|| position(is_widened))
                }),
                Action::Reduce(reducer) => reducer.keys.clone(),
                _ => return None,
            };
        }
        (!keys.is_empty()).then_some(Self { tables, keys, name, row_bytes })
    }

    /// Whether the first key can be had in this order. A table can give its ranges in any, until a reducer relies on one.
    fn can_turn(&self, order: Order) -> bool {
        !self.tables[0].is_ranged || self.keys[0].1 == order
    }
}

/// Has a [`Sorted`] pipeline's tables read in ranges, with its first keys in these `orders`.
fn cut(pipeline: &mut Pipeline, orders: &[Order], cuts: &[Value]) -> Result<()> {
    let unsorted = || Error::internal("a sorted table cannot be read in ranges");
    match &mut pipeline.input {
        Input::Scan(_, scan) => {
            let TableOrder { keys, is_ranged, .. } = scan.source.order(scan).ok_or_else(unsorted)?;
            let keys =
                if is_ranged { keys } else { keys.iter().zip(orders).map(|(own, &order)| (own.0, order)).collect() };
            scan.source = scan.source.in_ranges(KeyRanges { keys, cuts: cuts.to_vec() }).ok_or_else(unsorted)?;
            Ok(())
        }
        Input::Merge(join) => {
            join.sorts_by = join.key_in_output();
            cut(&mut join.left, orders, cuts)?;
            cut(&mut join.right, orders, cuts)
        }
        _ => Err(unsorted()),
    }
}

/// A shuffle that may not be needed.
pub struct Candidate<'a> {
    pub requirement: &'a Requirement,
    /// The requirement's, as positions among the map's columns.
    pub keys: &'a [SortColumn],
    pub reduce: &'a Reduce,
    pub reduce_text: Option<&'a str>,
    pub output: Volume,
    /// What the reducer emits.
    pub types: Vec<DataType>,
}

impl Compiler<'_> {
    /// Has `map` do the shuffle's work in its own tasks, if it can and that pays. If not, it is left as it was.
    pub fn reduce_in_place(&self, map: &mut Pipeline, shuffle: Candidate) -> Result<bool> {
        let Candidate { requirement, reduce, .. } = shuffle;
        // The reducers themselves can be seen: in part files, in the order of the rows, or by a later step.
        let shape = self.shape;
        let is_seen = shape.splits.is_some()
            || shape.split_ties
            || shape.folder && (self.settings.reducers.is_some() || !shape.partition_by.is_empty());
        let is_hadoop = self.settings.partition_hash == PartitionHash::Hadoop && requirement.by.is_some();
        let is_spelled_out = requirement.is_explicit && requirement.by.is_some();
        if self.shape.keeps_shuffles
            || requirement.needs_part
            || requirement.has_whole_reducers
            || is_spelled_out
            || requirement.is_last && (is_seen || is_hadoop)
        {
            return Ok(false);
        }
        let Some(sorted) = Sorted::of(map) else { return Ok(false) };

        // Keys that only bring rows together may come in any order, and in either direction, unless parts show it.
        let (mut keys, hashed) = (shuffle.keys.to_vec(), requirement.args().len().min(shuffle.keys.len()));
        let free = if requirement.is_last && shape.folder { 0 } else { hashed };
        for (at, own) in sorted.keys.iter().enumerate().take(free) {
            let Some(found) = keys[at..free].iter().position(|key| key.0 == own.0) else { break };
            keys.swap(at, at + found);
            keys[at] = *own;
        }
        let is_divisible = requirement.by.is_none() || hashed > 0;
        if !is_divisible || keys.first().is_none_or(|&(at, order)| at != sorted.keys[0].0 || !sorted.can_turn(order)) {
            return Ok(false);
        }
        let sorted_keys = 1 + keys.iter().zip(&sorted.keys).skip(1).take_while(|(asked, own)| asked == own).count();

        let Some(division) = Division::of(&sorted.tables, sorted.row_bytes, &Budget::new(self.settings)) else {
            return Ok(false);
        };
        let rows: usize = sorted.tables.iter().flat_map(|table| &table.stretches).map(|stretch| stretch.rows).sum();
        let combines_well = match reduce {
            Reduce::Group(grouping) => grouping.has_combiner() && shuffle.output.rows < rows / LARGE_GROUP_ROWS,
            other => matches!(other, Reduce::Window { has_combiner: true, .. }),
        };
        let is_costly =
            sorted_keys < keys.len() || sorted.tables.len() > 1 || division.overlaps || division.most_rows > FEW_ROWS;
        if rows > FEW_ROWS && combines_well && is_costly {
            return Ok(false);
        }

        cut(map, &Vec::from_iter(keys[..sorted_keys].iter().map(|key| key.1)), &division.cuts)?;
        let reduce = match reduce {
            Reduce::Group(Grouping { key_types, calls, .. }) => {
                Reduce::Group(Grouping::new(key_types.clone(), calls.clone(), false)?)
            }
            other => other.clone(),
        };
        let work =
            shuffle.reduce_text.map_or_else(|| format!("order by {}", self.keys_sql(&requirement.keys)), String::from);
        let text = format!("{work}, with no shuffle: the input is sorted by {}", sorted.name);
        let types = std::mem::replace(&mut map.types, shuffle.types);
        map.steps.push(Step { action: Action::Reduce(Box::new(InPlace { types, keys, sorted_keys, reduce })), text });
        Ok(true)
    }

    /// The join with no shuffle and no broadcast, if both sides are sorted by one of its keys. `right` is compiled.
    pub fn merge_join(&mut self, join: &Join, spec: &JoinSpec, right: &Pipeline) -> Result<Option<MergeJoin>> {
        let (budget, [left_size, right_size]) = (Budget::new(self.settings), [&join.left, &join.right].map(volume));
        let is_large = right_size.bytes > budget.shared_bytes / 4
            || right_size.rows >= LEAST_MERGED_ROWS.max(left_size.rows / FAR_SMALLER);
        let Some(right_order) = (is_large && !self.shape.keeps_shuffles).then(|| Sorted::of(right)).flatten() else {
            return Ok(None);
        };
        let Some(key) = spec.right.keys.iter().position(|&at| at == right_order.keys[0].0) else { return Ok(None) };
        // The trial must not leave a stage that others read.
        let (mut joins, mut is_shared) = (0, false);
        join.left.for_each_node(&mut |node| {
            joins += usize::from(matches!(node, Plan::Join(_)));
            is_shared |= matches!(node, Plan::Shared { .. });
        });
        if is_shared || joins > MOST_NESTED_JOINS {
            return Ok(None);
        }

        let (stages, sources) = (self.stages.len(), self.sources.len());
        let (mut left, mut right) = (self.whole(&join.left)?, right.clone());
        if let Some(left_order) = Sorted::of(&left)
            && let (at, order) = left_order.keys[0]
            && at == spec.left.keys[key]
            && right_order.can_turn(order)
            && let row_bytes = left_order.row_bytes.max(right_order.row_bytes)
            && let Some(division) = Division::of(&[left_order.tables, right_order.tables].concat(), row_bytes, &budget)
        {
            cut(&mut left, &[order], &division.cuts)?;
            cut(&mut right, &[order], &division.cuts)?;
            let (join, left_key, right_key) = (self.join_sql(join), left_order.name, right_order.name);
            let text =
                format!("merge join, {join}, with no shuffle: the sides are sorted by {left_key} and {right_key}");
            return Ok(Some(MergeJoin { left, right, spec: spec.clone(), key, order, sorts_by: None, text }));
        }
        self.stages.truncate(stages);
        self.sources.truncate(sources);
        Ok(None)
    }
}
