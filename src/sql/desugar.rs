//! Rewrites the forms of DuckDB's SQL that `sqlparser` cannot read as ones that it can.
//!
//! | Written | Read |
//! |---|---|
//! | `DESCRIBE q`, `SUMMARIZE q`, `SHOW TABLES`, `PIVOT t ON …`, `UNPIVOT t ON …` | an internal table function |
//! | `ASOF JOIN` | `GLOBAL JOIN` |
//! | a frame's `EXCLUDE …` | an internal name as the first key of `PARTITION BY` |
//! | `[f(x) FOR x IN l IF c]` | calls with `lambda x: f(x)` |
//! | `FILTER (c)`, `a ** b`, `a ISNULL`, `TABLE t` | `FILTER (WHERE c)`, `a ^ b`, `a IS NULL`, `FROM t` |
//! | `* LIKE p`, `*COLUMNS(…)`, `BY *` | `COLUMNS(lambda c: c LIKE p)`, an internal function, `BY ALL` |
//! | `#2` | an internal name |

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token};

use super::dialect::syntax_error;
use super::location::Locate;
use super::token_tree::{INTERNAL, Tree, fill, starts_with};
use crate::error::{Error, Result};

/// The internal function that stands for `*COLUMNS`.
pub const UNPACKED: &str = "*columns";

/// Works on the trees between two brackets. It may change what is just inside one of theirs.
pub fn desugar(trees: Vec<Tree>, is_statement: bool) -> Result<Vec<Tree>> {
    let mut out: Vec<Tree> = Vec::with_capacity(trees.len());
    let mut rest = trees.into_iter();
    while let Some(mut tree) = rest.next() {
        let (span, ahead) = (tree.token.span, rest.as_slice());
        let follows = |words| out.last().is_some_and(|last| last.is(words));
        match &mut tree.token.token {
            Token::Word(word) if follows(".") || is_name(word.keyword, out.last(), ahead) => {
                word.keyword = Keyword::NoKeyword
            }
            Token::EscapedStringLiteral(text) => tree.token.token = Token::SingleQuotedString(std::mem::take(text)),
            Token::Sharp if let Some(Token::Number(position, _)) = ahead.first().map(Tree::kind) => {
                tree.token.token = Token::make_word(position, Some(INTERNAL));
                rest.next();
            }
            // In an expression, the parser knows a query only by its first word.
            Token::LParen if out.is_empty() && !is_statement && starts_with(ahead, &["union except intersect"]) => {
                out.extend(fill("FROM", span, []));
            }
            Token::Word(_) => {
                let starts_query = out.first().is_none_or(|first| {
                    is_statement
                        && first.is("create explain")
                        && follows("as explain analyze")
                        && !out.iter().any(|tree| tree.is("select from"))
                        || first.is("with") && out.len() > 2 && out[out.len() - 2].is("as materialized") && follows("(")
                });
                if starts_query && let Some(query) = query_form(&tree, ahead, is_statement)? {
                    out.extend(desugar(query, false)?);
                    break;
                } else if tree.is("isnull")
                    && !starts_with(ahead, &["("])
                    && !out.is_empty()
                    && !follows("select as by ,")
                {
                    out.extend(fill("IS NULL", span, []));
                    continue;
                } else if ahead
                    .iter()
                    .take(3)
                    .find(|next| !next.is("left right full outer inner semi anti"))
                    .is_some_and(|next| next.is("join"))
                {
                    if tree.is("asof") {
                        tree.token.token = Token::make_keyword("GLOBAL");
                    } else if tree.is("global") {
                        return Err(Error::unsupported(format!("{} JOIN", tree.kind().to_string().to_uppercase()))
                            .near(span.start));
                    }
                }
            }
            Token::Mul if follows("by") => tree.token.token = Token::make_keyword("ALL"),
            Token::Mul if (out.is_empty() || follows(",")) && starts_with(ahead, &["columns", "("]) => {
                tree.token.token = Token::make_word(UNPACKED, Some(INTERNAL));
                rest.next();
            }
            Token::Mul
                if follows("select distinct ,")
                    && let Some(length) = name_test(ahead) =>
            {
                out.extend(fill("COLUMNS ( lambda c : c ? )", span, [rest.by_ref().take(length).collect()]));
                continue;
            }
            Token::Mul if starts_with(ahead, &["*"]) && ahead[0].token.span.start == span.end => {
                rest.next();
                tree.token.token = Token::Caret;
            }
            Token::LBracket
                if let Some(call) = tree.group.as_mut().and_then(|group| comprehension(&mut group.inside, span)) =>
            {
                out.extend(call);
                continue;
            }
            Token::LParen if let Some(group) = &mut tree.group => {
                let inside = &mut group.inside;
                if follows("filter") && out.len() > 1 && out[out.len() - 2].is("(") && !starts_with(inside, &["where"])
                {
                    inside.splice(..0, fill("WHERE", span, []));
                } else if follows("over as") {
                    frame_exclusion(inside, span);
                }
            }
            _ => {}
        }
        out.push(tree);
    }
    Ok(out)
}

/// How many trees the `[NOT] LIKE 'pattern'`, or its kin, takes up that they start with.
fn name_test(trees: &[Tree]) -> Option<usize> {
    let at = trees.iter().take(4).position(|tree| !tree.is("not like ilike glob similar to"))?;
    (at > 0 && matches!(trees[at].kind(), Token::SingleQuotedString(_))).then_some(at + 1)
}

/// Whether a word that the parser reserves for other dialects, or for one place, is just a name here.
fn is_name(word: Keyword, previous: Option<&Tree>, ahead: &[Tree]) -> bool {
    use Keyword::*;
    let follows = |words| previous.is_some_and(|previous| previous.is(words));
    match word {
        MINUS | SAMPLE | START | OPEN | OUTPUT | SETTINGS | FORMAT | CONNECT => true,
        SORT | CLUSTER | DISTRIBUTE | PARTITION => !starts_with(ahead, &["by"]),
        TOP => !ahead.first().is_some_and(|next| matches!(next.kind(), Token::Number(..) | Token::LParen)),
        VIEW => !follows("create replace temp temporary drop lateral"),
        VALUES => !starts_with(ahead, &["("]),
        EXCLUDE => !follows("*"),
        _ => false,
    }
}

/// The `SELECT` for a query that starts with some other word.
fn query_form(first: &Tree, rest: &[Tree], is_statement: bool) -> Result<Option<Vec<Tree>>> {
    let span = first.token.span;
    let names_table = rest
        .first()
        .is_some_and(|next| matches!(next.kind(), Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen));
    if first.is("show") && (starts_with(rest, &["tables"]) || starts_with(rest, &["all", "tables"])) {
        return Ok(Some(fill(
            "SELECT * FROM [tables ( ) ?",
            span,
            [rest[1 + usize::from(rest[0].is("all"))..].to_vec()],
        )));
    }
    let name = match () {
        _ if !names_table || rest[0].is("all") => return Ok(None),
        _ if first.is("describe") || is_statement && first.is("desc show") => "describe",
        _ if first.is("summarize") => "summarize",
        _ if first.is("table") => return Ok(Some(fill("FROM ?", span, [rest.to_vec()]))),
        _ if first.is("pivot unpivot") => return reshape(first, rest).map(Some),
        _ => return Ok(None),
    };
    let subject = rest[usize::from(rest[0].is("table"))..].to_vec();
    let from = if rest[0].is("select with from pivot unpivot") { "" } else { "FROM " };
    Ok(Some(fill(&format!("SELECT * FROM [{name} ( ( {from}? ) )"), span, [subject])))
}

/// `PIVOT` or `UNPIVOT` as a statement. Each of its lists is passed as a `SELECT`, or as NULL if it is left out.
fn reshape(first: &Tree, rest: &[Tree]) -> Result<Vec<Tree>> {
    let span = first.token.span;
    let (body, tail) = rest.split_at(rest.iter().position(|tree| tree.is("order limit offset")).unwrap_or(rest.len()));
    let (name, starts): (_, [&[&str]; 3]) = match first.is("pivot") {
        true => ("pivot", [&["on"], &["using"], &["group", "by"]]),
        false => ("unpivot", [&["on"], &["into", "name"], &["value values"]]),
    };
    let mut end = body.len();
    let mut take = |at: usize| {
        // A column may be named `value`, so that word counts only after INTO NAME.
        let is_start = |&from: &usize| {
            starts_with(&body[from..], starts[at])
                && (name != "unpivot" || at < 2 || from > 2 && body[from - 2].is("name"))
        };
        let Some(from) = (0..end).rfind(is_start) else { return fill("NULL", span, []) };
        let list =
            body[from + starts[at].len()..std::mem::replace(&mut end, from).max(from + starts[at].len())].to_vec();
        let list = if name == "pivot" && at == 0 { super::query_forms::pivot_keys(list) } else { list };
        fill("( SELECT ? )", span, [list])
    };
    let (third, second, on) = (take(2), take(1), take(0));
    if end == body.len() {
        return Err(syntax_error(format!("{} needs ON", first.kind())).near(span.start));
    }
    Ok(fill(
        &format!("SELECT * FROM [{name} ( ( FROM ? ) , ? , ? , ? ) ?"),
        span,
        [body[..end].to_vec(), on, second, third, tail.to_vec()],
    ))
}

/// `value FOR names IN list [IF condition]`.
fn comprehension(inside: &mut Vec<Tree>, span: Span) -> Option<Vec<Tree>> {
    let start = inside.iter().position(|tree| tree.is("for"))?;
    let middle = start + inside[start..].iter().position(|tree| tree.is("in"))?;
    let mut after = |at: usize| inside.split_off(at).split_off(1);
    let (mut list, names) = (after(middle), after(start));
    if let Some(at) = list.iter().skip(1).position(|tree| tree.is("if")) {
        let condition = list.split_off(at + 1).split_off(1);
        if names.len() > 1 {
            // Filtering first would renumber the items.
            let template = "flatten ( list_transform ( ? , lambda ? : CASE WHEN ? THEN list_value ( ? ) END ) )";
            return Some(fill(template, span, [list, names, condition, std::mem::take(inside)]));
        }
        list = fill("list_filter ( ? , lambda ? : ? )", span, [list, names.clone(), condition]);
    }
    Some(fill("list_transform ( ? , lambda ? : ? )", span, [list, names, std::mem::take(inside)]))
}

fn frame_exclusion(window: &mut Vec<Tree>, span: Span) {
    let Some(at) = window.iter().rposition(|tree| tree.is("exclude")) else { return };
    let name = match &window[at + 1..] {
        _ if !window.iter().any(|tree| tree.is("rows range groups")) => return,
        [word] if word.is("ties") => "ties",
        [word] if word.is("group") => "group",
        [current, row] if current.is("current") && row.is("row") => "row",
        [no, others] if no.is("no") && others.is("others") => "none",
        _ => return,
    };
    window.truncate(at);
    let start = window.iter().position(|tree| tree.is("partition order rows range groups")).unwrap_or(0);
    let (end, more) = if window[start].is("partition") { (start + 2, " ,") } else { (start, "") };
    window.splice(start..end.min(window.len()), fill(&format!("PARTITION BY [{name}{more}"), span, []));
}
