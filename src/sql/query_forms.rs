//! Rewrites the clauses of a query that `sqlparser` cannot read as ones that it can. [`super::desugar`] comes after.
//!
//! | Written | Read |
//! |---|---|
//! | `f(g(x) IGNORE NULLS)` | `f(g(x)) IGNORE NULLS`, or the parser would give it to `g` |
//! | `USING SAMPLE …`, `TABLESAMPLE …` | `PREWHERE` or `TABLESAMPLE`, and an internal function of the size and the seed |
//! | `LIMIT n%` | an internal function of `n` |
//! | `POSITIONAL JOIN` | `GLOBAL CROSS JOIN` |
//! | `x -> f(x)`, `(x, i) -> f(x, i)` | `lambda x: f(x)`, `lambda x, i: f(x, i)` |
//! | `t PIVOT (… FOR … GROUP BY …)` | one aggregate, whose arguments are the three lists |
//! | `t UNPIVOT (… FOR … IN (columns))` | a `SELECT` of the columns |

use sqlparser::tokenizer::{Span, Token};

use super::dialect::syntax_error;
use super::location::Locate;
use super::token_tree::{Tree, fill, starts_with};
use crate::error::Result;

/// The internal function, or the unit of a sample, that stands for `%`.
pub const PERCENT: &str = "PERCENT";
/// The internal name that starts the `SELECT` of the values that a `PIVOT` lists.
pub const LISTED: &str = "listed";

/// Those in whose second argument `->` is no JSON operator.
const LAMBDA_FUNCTIONS: &str = "list_transform list_apply array_transform array_apply apply list_filter array_filter \
    filter list_reduce array_reduce reduce";
const SAMPLE_METHODS: &str = "reservoir bernoulli system";

/// Works on the trees between two brackets. It may change what is just inside one of theirs.
pub fn rewrite(trees: Vec<Tree>) -> Result<Vec<Tree>> {
    let mut out: Vec<Tree> = Vec::with_capacity(trees.len());
    let mut rest = trees.into_iter();
    while let Some(mut tree) = rest.next() {
        let (span, ahead) = (tree.token.span, rest.as_slice());
        let follows = |words| out.last().is_some_and(|last| last.is(words));
        if tree.is("(") {
            let is_method = out.len() > 1 && out[out.len() - 2].is(".");
            let Some(group) = &mut tree.group else { continue };
            if follows(LAMBDA_FUNCTIONS) || follows("columns") {
                arrow_lambda(&mut group.inside, is_method || follows("columns"));
            } else if follows("pivot") {
                pivot_lists(&mut group.inside, span);
            } else if follows("unpivot") || follows("nulls") && out.len() > 2 && out[out.len() - 3].is("unpivot") {
                unpivot_list(&mut group.inside, span);
            } else if let Some(treatment) = null_treatment(&mut group.inside) {
                out.push(tree);
                let filter_length = if starts_with(ahead, &["filter", "("]) { 2 } else { 0 };
                out.extend(rest.by_ref().take(filter_length).chain(treatment));
                continue;
            }
        } else if !matches!(tree.kind(), Token::Word(_)) || follows(".") {
        } else if tree.is("using") && starts_with(ahead, &["sample"]) {
            let (call, length) = sample(&ahead[1..], span)?;
            out.extend(fill("PREWHERE ?", span, [call]));
            rest.nth(length);
            continue;
        } else if tree.is("tablesample") && !ahead.first().is_some_and(|next| starts_with(next.inside(), &["bucket"])) {
            let (call, length) = sample(ahead, span)?;
            out.extend(fill("TABLESAMPLE ( ? )", span, [call]));
            rest.nth(length - 1);
            continue;
        } else if tree.is("limit")
            && let Some(length) = percentage(ahead)
        {
            out.extend(fill(&format!("LIMIT [{PERCENT} ( ? )"), span, [rest.by_ref().take(length).collect()]));
            rest.next();
            continue;
        } else if tree.is("positional") && starts_with(ahead, &["join"]) {
            out.extend(fill("GLOBAL CROSS", span, []));
            continue;
        } else if tree.is("global") && starts_with(ahead, &["cross", "join"]) {
            return Err(crate::error::Error::unsupported("GLOBAL JOIN").near(span.start));
        } else if tree.is("pivot_wider pivot_longer") && (out.is_empty() || follows("as explain (")) {
            tree.token.token = Token::make_keyword(if tree.is("pivot_wider") { "PIVOT" } else { "UNPIVOT" });
        }
        out.push(tree);
    }
    Ok(out)
}

/// Takes `IGNORE NULLS` or `RESPECT NULLS` off the end of a call's arguments.
fn null_treatment(args: &mut Vec<Tree>) -> Option<Vec<Tree>> {
    let at = args.len().checked_sub(2).filter(|&at| at > 0)?;
    starts_with(&args[at..], &["ignore respect", "nulls"]).then(|| args.split_off(at))
}

/// How many trees the count of a `LIMIT` takes up, if `%` or `PERCENT` ends it.
fn percentage(trees: &[Tree]) -> Option<usize> {
    let end = trees.iter().position(|tree| tree.is("offset limit")).unwrap_or(trees.len());
    (end > 1 && trees[end - 1].is("% percent")).then(|| end - 1)
}

/// The internal call for a sample, and how many trees the sample takes up. Every method gives a uniform sample.
fn sample(trees: &[Tree], span: Span) -> Result<(Vec<Tree>, usize)> {
    let mistake = || {
        syntax_error("expected the size of a sample")
            .with_hint("write 100 ROWS, 10%, 10% (bernoulli, 42) or reservoir(100 ROWS) REPEATABLE (42)")
            .near(span.start)
    };
    let size = |trees: &[Tree]| match trees {
        [count, unit, ..] if unit.is("% percent") => Some((count.clone(), PERCENT, 2)),
        [count, unit, ..] if unit.is("rows") => Some((count.clone(), "ROWS", 2)),
        [count, ..] => Some((count.clone(), "ROWS", 1)),
        [] => None,
    };
    let at = usize::from(starts_with(trees, &[SAMPLE_METHODS, "("]));
    let (count, unit, mut length) = match trees.get(at) {
        Some(group) if group.is("(") => {
            let whole = size(group.inside()).filter(|size| size.2 == group.inside().len());
            whole.map(|(count, unit, _)| (count, unit, at + 1))
        }
        _ => size(trees),
    }
    .ok_or_else(mistake)?;
    let mut seed = Vec::new();
    match trees.get(length).map(Tree::inside) {
        Some([method]) if method.is(SAMPLE_METHODS) => length += 1,
        Some([method, comma, number @ ..]) if method.is(SAMPLE_METHODS) && comma.is(",") => {
            (seed, length) = (number.to_vec(), length + 1);
        }
        _ => {}
    }
    if seed.is_empty() && starts_with(&trees[length..], &["repeatable", "("]) {
        (seed, length) = (trees[length + 1].inside().to_vec(), length + 2);
    }
    let template = if seed.is_empty() { format!("[{unit} ( ? )") } else { format!("[{unit} ( ? , ? )") };
    Ok((fill(&template, span, [vec![count], seed]), length))
}

fn arrow_lambda(args: &mut Vec<Tree>, is_first: bool) {
    let start = if is_first { Some(0) } else { args.iter().position(|tree| tree.is(",")).map(|at| at + 1) };
    if let Some(start) = start.filter(|start| args.get(start + 1).is_some_and(|arrow| arrow.is("->"))) {
        let names = if args[start].is("(") { args[start].inside().to_vec() } else { vec![args[start].clone()] };
        let lambda = fill("lambda ? :", args[start].token.span, [names]);
        args.splice(start..start + 2, lambda);
    }
}

/// `aggregates FOR key IN (values) … [GROUP BY keys]` becomes the lists that the statement `PIVOT` has.
fn pivot_lists(inside: &mut Vec<Tree>, span: Span) {
    let Some(start) = inside.iter().position(|tree| tree.is("for")) else { return };
    let grouped = (start..inside.len()).find(|&at| starts_with(&inside[at..], &["group", "by"]));
    let keys = &inside[start + 1..grouped.unwrap_or(inside.len())];
    if keys.len() < 3 || !starts_with(&keys[keys.len() - 2..], &["in", "("]) {
        return;
    }
    let mut on = Vec::new();
    for (at, tree) in keys.iter().enumerate() {
        on.push(tree.clone());
        if at > 0 && at + 1 < keys.len() && starts_with(&keys[at - 1..], &["in", "("]) {
            on.extend(fill(",", span, []));
        }
    }
    let group_by = match grouped {
        Some(at) => fill("( SELECT ? )", span, [inside[at + 2..].to_vec()]),
        None => fill("NULL", span, []),
    };
    let lists = [pivot_keys(on), inside[..start].to_vec(), group_by];
    *inside = fill("lists ( ( SELECT ? ) , ( SELECT ? ) , ? ) FOR NULL IN ( NULL )", span, lists);
}

/// Makes a `SELECT` of the list in `value FOR name IN (columns)`, which may then have `*`.
fn unpivot_list(inside: &mut Vec<Tree>, span: Span) {
    let [value, word, name, is_in, list] = &inside[..] else { return };
    if word.is("for") && is_in.is("in") && list.is("(") {
        let name = if name.is("(") { name.inside().to_vec() } else { vec![name.clone()] };
        *inside = fill("? FOR ? IN ( ( SELECT ? ) )", span, [vec![value.clone()], name, list.inside().to_vec()]);
    }
}

/// Makes a `SELECT` of each list in `key IN (values), …`, so that a value can have an alias.
pub fn pivot_keys(mut keys: Vec<Tree>) -> Vec<Tree> {
    for key in keys.split_mut(|tree| tree.is(",")) {
        if !key.iter().any(|tree| tree.is("and or not"))
            && let [.., word, Tree { token, group: Some(list) }] = key
            && word.is("in")
            && token.token == Token::LParen
            && !starts_with(&list.inside, &["select from with values"])
        {
            list.inside = fill(&format!("SELECT [{LISTED} , ?"), token.span, [std::mem::take(&mut list.inside)]);
        }
    }
    keys
}
