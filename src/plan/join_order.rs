//! Orders inner joins. While there are too many relations for [`join_tree`], or equalities do not connect them, the
//! two whose join is smallest are joined first.
//!
//! Relations that no condition connects are crossed last.

use std::collections::{BTreeSet, HashMap};

use super::estimate::Statistics;
use super::join_tree;
use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Plan};
use crate::expr::{Comparison, Expr};

pub fn order_joins(plan: Plan) -> Plan {
    match plan {
        Plan::Join(join) if join.kind == JoinKind::Inner => {
            let (mut tables, mut on) = (Vec::new(), Vec::new());
            flatten(Plan::Join(join), &mut tables, &mut on);
            Graph::new(tables.into_iter().map(|table| deep(|| order_joins(table))).collect(), on).join_all()
        }
        Plan::Join(mut join) if join.kind == JoinKind::Semi => match lower_semi_join(&mut join) {
            true => order_joins(join.left),
            false => Plan::Join(join).map_inputs(&mut order_joins),
        },
        other => other.map_inputs(&mut order_joins),
    }
}

/// Whether the node only stands between the tables of one inner join.
fn is_transparent(plan: &Plan) -> bool {
    match plan {
        Plan::Join(join) => join.kind == JoinKind::Inner,
        Plan::Project { input, exprs } => {
            exprs.iter().all(|(id, expr)| matches!(expr, Expr::Column(read, _) if read == id)) && is_transparent(input)
        }
        _ => false,
    }
}

fn flatten(mut plan: Plan, tables: &mut Vec<Plan>, on: &mut Vec<Expr>) {
    if !is_transparent(&plan) {
        return tables.push(plan);
    }
    plan.inputs_mut().into_iter().for_each(|input| deep(|| flatten(input.take(), tables, on)));
    if let Plan::Join(join) = plan {
        on.extend(conjuncts(join.condition));
    }
}

/// Moves a semi join onto the one table of an inner join that it tests, if it promises to shrink
/// that table. Returns whether `join.left` now does the whole work.
fn lower_semi_join(join: &mut Join) -> bool {
    fn table_with<'a>(plan: &'a mut Plan, columns: &ColumnSet) -> Option<&'a mut Plan> {
        if !is_transparent(plan) {
            return Some(plan);
        }
        table_with(plan.inputs_mut().into_iter().find(|input| columns.is_subset(&input.id_set()))?, columns)
    }
    if !is_transparent(&join.left) || !join.condition.as_ref().is_some_and(is_harmless) {
        return false;
    }
    let tested = &columns_of(&join.condition) - &join.right.id_set();
    let (joined_rows, right_rows) = (Statistics::of(&join.left).rows, Statistics::of(&join.right).rows);
    match table_with(&mut join.left, &tested) {
        Some(table) if (right_rows..=joined_rows).contains(&Statistics::of(table).rows) => {
            *table = table.take().join(join.right.take(), JoinKind::Semi, conjuncts(join.condition.take()));
            true
        }
        _ => false,
    }
}

struct Graph {
    /// `None` once joined into another.
    relations: Vec<Option<(Plan, Statistics)>>,
    owners: HashMap<ColumnId, usize>,
    /// Sets of expressions that must be equal, each over one relation. Any two of them can be joined on.
    classes: Vec<Vec<Expr>>,
    /// Conjuncts to apply as soon as their relations are joined.
    pending: Vec<Expr>,
    /// Conjuncts that can fail, and so wait for every join that may guard them.
    last: Vec<Expr>,
}

impl Graph {
    fn new(tables: Vec<Plan>, on: Vec<Expr>) -> Self {
        let owners = tables.iter().enumerate().flat_map(|(at, table)| table.ids().into_iter().map(move |id| (id, at)));
        let owners = owners.collect();
        let relations = tables.into_iter().map(|table| (Statistics::of(&table), table));
        let relations = relations.map(|(statistics, table)| Some((table, statistics))).collect();
        let mut graph = Self { relations, owners, classes: vec![], pending: vec![], last: vec![] };
        for conjunct in on {
            let spans = graph.owners_of(&conjunct).len();
            let is_local = |expr: &Expr| graph.owners_of(expr).len() == 1;
            match conjunct {
                _ if spans < 2 || conjunct.is_volatile() => graph.last.push(conjunct),
                Expr::Compare { op: Comparison::Equal, left, right } if is_local(&left) && is_local(&right) => {
                    graph.equate(*left, *right);
                }
                Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, .. } => graph.pending.push(conjunct),
                _ if conjunct.can_fail() => graph.last.push(conjunct),
                _ => graph.pending.push(conjunct),
            }
        }
        graph.narrow_domains();
        graph
    }

    fn equate(&mut self, left: Expr, right: Expr) {
        let joined = self.classes.extract_if(.., |class| class.contains(&left) || class.contains(&right));
        let mut class: Vec<_> = joined.flatten().collect();
        class.extend([left, right]);
        drop_repeats(&mut class);
        self.classes.push(class);
    }

    /// Equal columns have one domain, which the smallest table shows best.
    fn narrow_domains(&mut self) {
        for class in &self.classes {
            let domains = class.iter().map(|member| self.statistics(self.owner(member)).values(member).domain());
            let domain = domains.fold(f64::INFINITY, f64::min);
            for member in class {
                if let Expr::Column(id, _) = member
                    && let Some((_, statistics)) = &mut self.relations[self.owners[id]]
                {
                    statistics.columns.entry(*id).and_modify(|values| values.distinct = Some(domain));
                }
            }
        }
    }

    fn owners_of(&self, expr: &Expr) -> BTreeSet<usize> {
        columns_of([expr]).iter().filter_map(|id| self.owners.get(id).copied()).collect()
    }

    fn owner(&self, member: &Expr) -> usize {
        self.owners_of(member).first().copied().expect("a class's members read a column")
    }

    fn statistics(&self, relation: usize) -> &Statistics {
        &self.relations[relation].as_ref().expect("columns belong to live relations").1
    }

    /// What joins each connected pair of relations, the earlier one first.
    fn edges(&self) -> HashMap<(usize, usize), Vec<Expr>> {
        let mut edges: HashMap<_, Vec<_>> = HashMap::new();
        for class in &self.classes {
            let owners: Vec<_> = class.iter().map(|member| self.owner(member)).collect();
            let is_first = |at: usize| !owners[..at].contains(&owners[at]);
            for (a, b) in (0..class.len()).flat_map(|a| (0..class.len()).map(move |b| (a, b))) {
                if owners[a] < owners[b] && (is_first(a) || is_first(b)) {
                    let equality = compare(Comparison::Equal, class[a].clone(), class[b].clone());
                    edges.entry((owners[a], owners[b])).or_default().push(equality);
                }
            }
        }
        for conjunct in &self.pending {
            if let [a, b] = Vec::from_iter(self.owners_of(conjunct))[..] {
                edges.entry((a, b)).or_default().push(conjunct.clone());
            }
        }
        edges
    }

    /// The rest of the joins, if a search can find their best order.
    fn searched(&self) -> Option<Vec<(usize, usize)>> {
        let live: Vec<_> = (0..self.relations.len()).filter(|&at| self.relations[at].is_some()).collect();
        let is_key = |it: &Expr| matches!(it, Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, .. });
        if !(3..=join_tree::MOST_RELATIONS).contains(&live.len()) || self.pending.iter().any(is_key) {
            return None;
        }
        let set =
            |expr: &Expr| self.owners_of(expr).iter().map(|owner| 1 << live.partition_point(|at| at < owner)).sum();
        let class = |class: &Vec<Expr>| {
            let values = |member: &Expr| self.statistics(self.owner(member)).values(member);
            let domain = class.iter().map(|member| values(member).domain()).fold(f64::INFINITY, f64::min);
            join_tree::Class {
                domain,
                members: class.iter().map(|member| (set(member), values(member).table_rows)).collect(),
            }
        };
        let rows: Vec<_> = live.iter().map(|&at| self.statistics(at).rows).collect();
        let (classes, conditions) =
            (Vec::from_iter(self.classes.iter().map(class)), Vec::from_iter(self.pending.iter().map(set)));
        Some(join_tree::cheapest(&rows, &classes, &conditions)?.into_iter().map(|(a, b)| (live[a], live[b])).collect())
    }

    fn join_all(mut self) -> Plan {
        loop {
            for pair in self.searched().unwrap_or_default() {
                let on = self.edges().remove(&pair).unwrap_or_default();
                self.join(pair, on);
            }
            let rows = |(a, b): (usize, usize), on: &[Expr]| self.statistics(a).pairs(self.statistics(b), on);
            let has_key = |on: &[Expr]| {
                on.iter()
                    .any(|part| matches!(part, Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, .. }))
            };
            // A join without keys costs as much as the cross product, however few pairs pass.
            let cost = |pair, on: &[Expr]| rows(pair, if has_key(on) { on } else { &[] });
            let edges = self.edges().into_iter().map(|(pair, on)| (cost(pair, &on), pair, on));
            let (pair, on) = match edges.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))) {
                Some((_, pair, on)) => (pair, on),
                None => {
                    let mut live: Vec<_> =
                        (0..self.relations.len()).filter(|&at| self.relations[at].is_some()).collect();
                    live.sort_by(|&a, &b| self.statistics(a).rows.total_cmp(&self.statistics(b).rows));
                    let [a, b, ..] = live[..] else { break };
                    ((a.min(b), a.max(b)), vec![])
                }
            };
            self.join(pair, on);
        }
        let Some((Plan::Join(mut join), _)) = self.relations.swap_remove(0) else {
            unreachable!("all are joined into the first")
        };
        join.condition = all([conjuncts(join.condition), self.last].concat());
        Plan::Join(join)
    }

    fn join(&mut self, (a, b): (usize, usize), on: Vec<Expr>) {
        let rows = self.statistics(a).pairs(self.statistics(b), &on);
        // The members from the two sides are now equal, so one can speak for all. It is one from the
        // larger side, whose scan a later join's keys may prune.
        let larger = if self.statistics(a).rows >= self.statistics(b).rows { a } else { b };
        let mut classes = std::mem::take(&mut self.classes);
        for class in &mut classes {
            let first_of = |side| class.iter().find(|member| self.owner(member) == side).cloned();
            if first_of(a).is_some() && first_of(b).is_some() {
                let kept = first_of(larger);
                class.retain(|member| ![a, b].contains(&self.owner(member)));
                class.extend(kept);
            }
        }
        self.classes = classes;
        self.pending.retain(|conjunct| !on.contains(conjunct));
        let mut take = |at: usize| self.relations[at].take().expect("edges join live relations");
        let ((left, mut statistics), (right, theirs)) = (take(a), take(b));
        self.owners.extend(theirs.columns.keys().map(|id| (*id, a)));
        statistics.columns.extend(theirs.columns);
        self.relations[a] = Some((left.join(right, JoinKind::Inner, on), Statistics { rows, ..statistics }));
    }
}
