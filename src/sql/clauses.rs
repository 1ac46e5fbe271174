//! Puts a `SELECT`'s clauses in the one order that `sqlparser` takes.
//!
//! `FROM` may come first, with or without a `SELECT`, and `DISTRIBUTE BY` and its kin may come late.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::Token;

use super::token_tree::{Tree, fill, starts_with};

/// `PREWHERE` carries `USING SAMPLE`.
const ORDER_OF_CLAUSES: [Keyword; 11] =
    [SELECT, FROM, PREWHERE, WHERE, GROUP, CLUSTER, DISTRIBUTE, SORT, HAVING, WINDOW, QUALIFY];

/// Works on the trees between two brackets, and not on those further in.
pub fn order_clauses(trees: Vec<Tree>, is_statement: bool) -> Vec<Tree> {
    let may_hold_query = |first: &Tree| {
        if is_statement { !first.is("copy delete update set assert") } else { first.is("select from with values (") }
    };
    if !trees.first().is_some_and(may_hold_query) {
        return trees;
    }
    // Of the SELECT that is open: each clause's first word, and where that is in `out`.
    let (mut out, mut clauses) = (Vec::<Tree>::with_capacity(trees.len()), Vec::new());
    let mut awaits_query = !trees[0].is("(");
    let mut rest = trees.into_iter();
    while let Some(tree) = rest.next() {
        let (is_open, previous) = (!clauses.is_empty(), out.last().map_or(NoKeyword, Tree::keyword));
        let before_by = starts_with(rest.as_slice(), &["by"]);
        match tree.keyword() {
            _ if is_open && previous == AS => {}
            UNION | EXCEPT | INTERSECT => {
                close(&mut clauses, &mut out);
                awaits_query = true;
            }
            ORDER if before_by => close(&mut clauses, &mut out),
            LIMIT | OFFSET | FETCH => close(&mut clauses, &mut out),
            FROM if is_open && previous == DISTINCT || !is_open && !awaits_query => {}
            word @ (SELECT | FROM) => {
                clauses.push((word, out.len()));
                awaits_query = false;
            }
            word @ (PREWHERE | WHERE | HAVING | WINDOW | QUALIFY) if is_open => clauses.push((word, out.len())),
            word @ (GROUP | CLUSTER | DISTRIBUTE | SORT) if is_open && before_by => clauses.push((word, out.len())),
            _ => {}
        }
        out.push(tree);
    }
    close(&mut clauses, &mut out);
    out
}

/// Ends the open `SELECT`. Clauses that have no right to move stay where the parser will object to them.
fn close(clauses: &mut Vec<(Keyword, usize)>, out: &mut Vec<Tree>) {
    let mut parts: Vec<_> = clauses.drain(..).rev().map(|(word, at)| (word, out.split_off(at))).collect();
    parts.reverse();
    let Some((first, span)) = parts.first().map(|(word, trees)| (*word, trees[0].token.span)) else { return };
    if parts.iter().all(|part| part.0 != SELECT) {
        parts.insert(0, (SELECT, fill("SELECT *", span, [])));
    }
    let rank = |word: Keyword| ORDER_OF_CLAUSES.iter().position(|clause| *clause == word);
    let may_move =
        |word: &Keyword| matches!(word, PREWHERE | CLUSTER | DISTRIBUTE | SORT) || first == FROM && *word == SELECT;
    if parts.iter().map(|part| part.0).filter(|word| !may_move(word)).map(rank).is_sorted() {
        parts.sort_by_key(|part| rank(part.0));
    }
    for (word, trees) in parts {
        if word == SELECT { move_aliases(trees, out) } else { out.extend(trees) }
    }
}

/// `name: value` becomes `value AS name`.
fn move_aliases(trees: Vec<Tree>, out: &mut Vec<Tree>) {
    let mut alias = Vec::new();
    let mut rest = trees.into_iter();
    while let Some(tree) = rest.next() {
        let starts_item = out.last().is_some_and(|last| last.is("select distinct ,"));
        if starts_item && matches!(tree.kind(), Token::Word(_)) && starts_with(rest.as_slice(), &[":"]) {
            rest.next();
            alias = fill("AS ?", tree.token.span, [vec![tree]]);
            continue;
        } else if tree.is(",") {
            out.append(&mut alias);
        }
        out.push(tree);
    }
    out.append(&mut alias);
}
