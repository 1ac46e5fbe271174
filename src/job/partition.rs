//! Chooses a shuffle's partitioner, and its number of reducers.

use super::compile::Compiler;
use super::explain::counted;
use super::requirement::Requirement;
use super::{Partition, Rule, splits};
use crate::data::PartitionerKind;
use crate::error::{Error, Result};
use crate::expr::{Expr, SortKey};
use crate::plan::{ColumnId, Distribution, by_position};
use crate::settings::PartitionHash;
use crate::shuffle::sizing::{self, Volume};

pub struct Choice {
    pub partition: Partition,
    pub reducers: usize,
    pub kind: PartitionerKind,
    pub text: String,
}

impl Compiler<'_> {
    /// For a map that emits the columns `ids`. `asked` are the leading keys that the query itself asked for.
    pub fn partition(
        &self,
        requirement: &Requirement,
        asked: &[SortKey],
        ids: &[ColumnId],
        output: Volume,
    ) -> Result<Choice> {
        let Requirement { by, keys, is_last, is_explicit, has_whole_reducers, .. } = requirement;
        let setting =
            self.settings.reducers.filter(|_| *is_last || *has_whole_reducers || *is_explicit && by.is_some());
        let setting = setting.or((*has_whole_reducers && by.is_none()).then_some(1));
        let by_size = if *has_whole_reducers { sizing::whole_reducers } else { sizing::reducers };
        let reducers = setting.unwrap_or_else(|| by_size(output));
        let args = requirement.args().iter().map(|arg| by_position(arg, ids)).collect::<Result<Vec<_>>>()?;
        let args_sql = self.sql_list(requirement.args());
        let whole =
            || if keys.is_empty() { Partition::Hash(Vec::new()) } else { Partition::Range { split_ties: false } };
        let choice = |partition, reducers, kind, what: String| {
            Ok(Choice { partition, reducers, kind, text: format!("{what}, {}", counted(reducers, "reducer")) })
        };
        // One reducer takes every row, so nothing need be evaluated.
        let numbered = |rule| if reducers == 1 { whole() } else { Partition::Numbered { rule, args: args.clone() } };
        let single = |partition| {
            Ok(Choice { partition, reducers: 1, kind: PartitionerKind::Single, text: "single reducer".into() })
        };
        match by {
            None => {
                if let Some(splits) = self.shape.splits.as_ref().filter(|_| *is_last) {
                    let bounds = splits::bounds(splits, &keys[0], self.settings.reducers, self.shape.split_ties)?;
                    let (reducers, args) = (bounds.len() + 1, vec![by_position(&keys[0].expr, ids)?]);
                    let what = format!("ranges of {} at the given splits", self.keys_sql(&keys[..1]));
                    let rule = Rule::Splits { bounds, order: keys[0].order };
                    return choice(Partition::Numbered { rule, args }, reducers, PartitionerKind::Range, what);
                }
                let partition = Partition::Range { split_ties: *is_last && self.shape.split_ties };
                if setting == Some(1) {
                    return single(partition);
                }
                choice(
                    partition,
                    reducers,
                    PartitionerKind::Range,
                    format!("sampled ranges of {}", self.keys_sql(asked)),
                )
            }
            Some(Distribution::Hash(hashed)) if hashed.is_empty() => single(whole()),
            Some(Distribution::Hash(_)) => {
                let hash = if *is_last || *is_explicit { self.settings.partition_hash } else { PartitionHash::Fast };
                let is_hadoop = hash == PartitionHash::Hadoop;
                let what = format!("{}hash of {args_sql}", if is_hadoop { "Hadoop's " } else { "" });
                let is_seen = *is_explicit || *is_last && (self.shape.folder || is_hadoop);
                if is_seen || reducers > sizing::MOST_HASH_REDUCERS {
                    return choice(numbered(Rule::Hash(hash)), reducers, PartitionerKind::Hash, what);
                }
                let columns =
                    args.iter().filter_map(|arg| if let Expr::Column(at, _) = arg { Some(*at) } else { None });
                choice(Partition::Hash(columns.collect()), reducers, PartitionerKind::Hash, what)
            }
            Some(custom) => {
                let (rule, name) = match custom {
                    Distribution::Custom(partitioner, _) => (Rule::Custom(partitioner.clone()), &*partitioner.name),
                    _ => (Rule::Given, "reducer"),
                };
                if setting.is_none() {
                    return Err(Error::invalid(format!("DISTRIBUTE BY {name}(…) needs the setting reducers"))
                        .with_hint("say how many there are first, as in SET reducers = 4"));
                }
                choice(numbered(rule), reducers, PartitionerKind::Custom, format!("custom: {name}({args_sql})"))
            }
        }
    }
}
