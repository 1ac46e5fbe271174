//! Rewrites Hive's clauses as those that mean the same here.
//!
//! | Written | Read |
//! |---|---|
//! | `LATERAL VIEW [OUTER] explode(x) t AS c` | `CROSS JOIN explode[_outer](x) AS t(c)` |
//! | `GROUP BY k WITH ROLLUP`, `GROUP BY k GROUPING SETS (…)` | `GROUP BY ROLLUP (k)`, `GROUP BY GROUPING SETS (…)` |
//! | `LIMIT a, b`, `* EXCEPT (c)` | `LIMIT b OFFSET a`, `* EXCLUDE (c)` |
//! | `OVER (DISTRIBUTE BY d SORT BY k)` | `OVER (PARTITION BY d ORDER BY k)` |
//! | `FROM t INSERT INTO TABLE u SELECT …` | `INSERT INTO u FROM t SELECT …` |
//! | `SHOW FUNCTIONS` | an internal word |

use sqlparser::tokenizer::{Span, Token};

use super::generator::has_outer_form;
use super::types::respell_types;
use crate::error::{Error, Result};
use crate::sql::dialect::syntax_error;
use crate::sql::location::Locate;
use crate::sql::token_tree::{Tree, fill, starts_with};
use crate::sql::transform::respell_transforms;

/// The internal word that starts `SHOW FUNCTIONS`.
pub const SHOW_FUNCTIONS: &str = "show_functions";

/// Works on the trees between two brackets, and not on those further in.
pub fn respell(trees: Vec<Tree>, is_statement: bool) -> Result<Vec<Tree>> {
    let mut trees = clauses(respell_transforms(respell_types(trees)?)?)?;
    if !is_statement {
        window(&mut trees);
    } else if starts_with(&trees, &["show", "functions"]) && !starts_with(&trees[2..], &[". ("]) {
        trees.splice(..2, fill(&format!("[{SHOW_FUNCTIONS}"), trees[0].token.span, []));
    } else if starts_with(&trees, &["show", "partitions"]) && trees.len() > 2 {
        return Err(
            crate::error::Error::unsupported("SHOW PARTITIONS").with_hint("write SELECT DISTINCT keys FROM table")
        );
    } else {
        insert_first(&mut trees)?;
    }
    Ok(trees)
}

fn is_name(tree: &Tree) -> bool {
    matches!(tree.kind(), Token::Word(_))
}

fn clauses(trees: Vec<Tree>) -> Result<Vec<Tree>> {
    let mut out: Vec<Tree> = Vec::with_capacity(trees.len());
    // Where in `out` the keys of the open GROUP BY start.
    let mut keys = None;
    let mut rest = trees.into_iter();
    while let Some(tree) = rest.next() {
        let (span, ahead) = (tree.token.span, rest.as_slice());
        let follows = |words| out.last().is_some_and(|last| last.is(words));
        if !is_name(&tree) || follows(". as") {
            out.push(tree);
        } else if tree.is("lateral") && starts_with(ahead, &["view"]) {
            let (join, length) = lateral_view(&ahead[1..], span).near(span.start)?;
            out.extend(join);
            rest.nth(length);
        } else if tree.is("with")
            && starts_with(ahead, &["rollup cube"])
            && let Some(start) = keys.take()
        {
            let keys = out.split_off(start);
            out.extend(fill("? ( ? )", span, [Vec::from_iter(rest.next()), keys]));
        } else if tree.is("grouping")
            && starts_with(ahead, &["sets", "("])
            && !follows("by ,")
            && let Some(start) = keys.take()
        {
            out.truncate(start);
            out.push(tree);
        } else if tree.is("limit")
            && let [offset, comma, count, more @ ..] = ahead
            && comma.is(",")
            && more.is_empty()
            && matches!(offset.kind(), Token::Number(..) | Token::Placeholder(_))
        {
            out.extend(fill("LIMIT ? OFFSET ?", span, [vec![count.clone()], vec![offset.clone()]]));
            break;
        } else if tree.is("except") && follows("*") && ahead.first().is_some_and(is_list_of_names) {
            out.extend(fill("EXCLUDE", span, []));
        } else {
            if tree.is("by") {
                keys = follows("group").then_some(out.len() + 1);
            }
            out.push(tree);
        }
    }
    Ok(out)
}

fn is_list_of_names(tree: &Tree) -> bool {
    let is_item = |item: &[Tree]| is_name(&item[0]) && item.get(1).is_none_or(|next| next.is(", ."));
    tree.is("(") && !tree.inside().is_empty() && tree.inside().chunks(2).all(is_item)
}

/// The join for what follows `LATERAL VIEW`, and how many trees that takes up.
fn lateral_view(trees: &[Tree], span: Span) -> Result<(Vec<Tree>, usize)> {
    let is_outer = starts_with(trees, &["outer"]);
    let (mut name, args, after) = match &trees[usize::from(is_outer)..] {
        [name, args, after @ ..] if is_name(name) && args.is("(") && after.first().is_some_and(is_name) => {
            (name.clone(), args.clone(), after)
        }
        _ => {
            return Err(syntax_error("LATERAL VIEW needs a call and a name")
                .with_hint("write it as LATERAL VIEW explode(list) items AS item"));
        }
    };
    let (table, mut after) = if after[0].is("as") { (name.clone(), after) } else { (after[0].clone(), &after[1..]) };
    let mut columns = Vec::new();
    while let [before, column, more @ ..] = after
        && before.is(if columns.is_empty() { "as" } else { "," })
        && is_name(column)
    {
        columns.extend([before.clone(), column.clone()]);
        after = more;
    }
    if is_outer && has_outer_form(&name.kind().to_string().to_ascii_lowercase()) {
        name.token.token = Token::make_word(&format!("{}_outer", name.kind()), None);
    }
    let mut join = fill("CROSS JOIN ? AS ?", span, [vec![name, args], vec![table]]);
    if !columns.is_empty() {
        join.extend(fill("( ? )", span, [columns.split_off(1)]));
    }
    Ok((join, trees.len() - after.len()))
}

/// If the trees are a window's clauses.
fn window(trees: &mut Vec<Tree>) {
    if starts_with(trees, &["cluster", "by"]) {
        let end = trees.iter().position(|tree| tree.is("rows range groups")).unwrap_or(trees.len());
        let (keys, span) = (trees[2..end].to_vec(), trees[0].token.span);
        trees.splice(..end, fill("PARTITION BY ? ORDER BY ?", span, [keys.clone(), keys]));
    } else if starts_with(trees, &["partition distribute sort", "by"]) {
        for at in 0..trees.len() {
            for (theirs, ours) in [("distribute", "PARTITION"), ("sort", "ORDER")] {
                if starts_with(&trees[at..], &[theirs, "by"]) {
                    trees[at].token.token = Token::make_keyword(ours);
                }
            }
        }
    }
}

/// Moves an `INSERT`'s own words before the `WITH` or the `FROM` that Hive lets come first.
fn insert_first(trees: &mut Vec<Tree>) -> Result<()> {
    let start = trees.iter().take_while(|tree| tree.is("explain analyze")).count();
    if !starts_with(&trees[start..], &["from with insert"]) {
        return Ok(());
    }
    let mut inserts = (start..trees.len()).filter(|&at| starts_with(&trees[at..], &["insert", "into overwrite"]));
    let Some(at) = inserts.next() else { return Ok(()) };
    if let Some(second) = inserts.next() {
        return Err(Error::unsupported("a second INSERT in one statement")
            .with_hint("give each its own statement; CREATE TABLE … AS keeps rows that they share")
            .near(trees[second].token.span.start));
    }
    if let Some(length) = trees[at..].iter().position(|tree| tree.is("select from values")) {
        trees[start..at + length].rotate_right(length);
    }
    // A table may be named `table`.
    if starts_with(&trees[start..], &["insert", "into overwrite", "table"])
        && trees.get(start + 3).is_some_and(|next| is_name(next) && !next.is("select from with values by table"))
    {
        trees.remove(start + 2);
    }
    Ok(())
}
