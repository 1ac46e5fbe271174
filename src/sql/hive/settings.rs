//! The settings of Hive, Hadoop and Spark, whose names have dots.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::sql::binder::Binder;
use crate::sql::statement::Statement;

/// Theirs in lower case, and ours.
const SAME: [(&str, &str); 5] = [
    ("mapreduce.job.reduces", "reducers"),
    ("mapred.reduce.tasks", "reducers"),
    ("spark.sql.shuffle.partitions", "reducers"),
    ("spark.sql.session.timezone", "TimeZone"),
    ("hive.local.time.zone", "TimeZone"),
];
/// How the names start of those that tune an engine, and change no query's rows.
const TUNING: &str = "mapreduce. mapred. tez. yarn. hive.auto. hive.cbo. hive.cli. hive.compute. hive.enforce. \
    hive.exec.compress. hive.exec.dynamic. hive.exec.max. hive.exec.mode. hive.exec.parallel hive.exec.reducers. \
    hive.execution. hive.fetch. hive.groupby.skewindata hive.input.format hive.llap. hive.map. hive.mapjoin. \
    hive.mapred. hive.merge. hive.optimize. hive.skewjoin. hive.stats. hive.strict. hive.tez. hive.vectorized. \
    spark.app. spark.default.parallelism spark.driver. spark.dynamicallocation. spark.executor. spark.sql.adaptive. \
    spark.sql.autobroadcastjointhreshold spark.sql.cbo. spark.sql.files.maxpartitionbytes";

impl Binder<'_> {
    /// From just after `SET` or `RESET`. As in Hive, a value needs no quotes.
    pub(super) fn dotted_setting(&self, parser: &mut Parser, resets: bool) -> Result<Statement> {
        let mut text_until = |end: Token| {
            let tokens = std::iter::repeat_with(|| parser.next_token().token);
            let spelled = tokens.take_while(|token| *token != end && *token != Token::EOF).map(|token| match token {
                Token::SingleQuotedString(text) => text,
                Token::Word(word) => word.value,
                other => other.to_string(),
            });
            spelled.collect::<String>()
        };
        let (name, value) = (text_until(Token::Eq), text_until(Token::EOF));
        let lower = name.to_ascii_lowercase();
        if lower.starts_with("hivevar:") || lower.starts_with("hiveconf:") {
            return Err(Error::unsupported("a Hive variable").with_hint("pass --param NAME=VALUE, and use $NAME"));
        } else if resets != value.is_empty() {
            return Err(Error::invalid("a setting is changed by SET name = value, and restored by RESET name"));
        }
        match SAME.iter().find(|same| same.0 == lower).map(|same| same.1.to_owned()) {
            Some(name) if resets || name == "reducers" && value == "-1" => Ok(Statement::Reset { name }),
            Some(name) if name == "reducers" && value == "0" => Err(Error::unsupported("a job with 0 reducers")
                .with_hint("take the setting out; a query that needs no shuffle has no reducers")),
            Some(name) => {
                Settings::clone(&self.context.settings).set(&name, &value)?;
                Ok(Statement::Set { name, value })
            }
            None if TUNING.split(' ').any(|start| lower.starts_with(start)) => {
                self.context.notice(format!("the setting {name} has no effect here"));
                Ok(Statement::Nothing)
            }
            None => Err(Error::unsupported(format!("the setting {name}"))
                .with_hint("take it out, after checking that no query relies on it")),
        }
    }
}
