//! DuckDB's other spellings of what `sqlparser` reads in one way only.
//!
//! | Written | Read |
//! |---|---|
//! | `FROM name: table`, `FROM a, b,` | `FROM table AS name`, `FROM a, b` |
//! | `UNION TABLE t`, `= ANY (VALUES …)`, `(SHOW t)` | `UNION FROM t`, `= ANY (FROM (VALUES …))`, `(DESCRIBE t)` |
//! | `FETCH FIRST (n) ROWS ONLY`, `ORDER BY k DESCENDING` | `LIMIT (n)`, `ORDER BY k DESC` |
//! | `* REPLACE x AS a`, `* RENAME (t.a AS b)`, `UNPACK(COLUMNS(…))` | `* REPLACE (x AS a)`, an internal name, `*COLUMNS(…)` |
//! | `GROUPING SETS` inside `GROUPING SETS` | its sets |
//! | `a ~~~ b`, `a <-> b`, `l[::2]`, `INTERVAL 2 DECADES` | `a GLOB b`, one operator, an internal name as the end, `INTERVAL 2 DECADE` |
//! | `BETWEEN ASYMMETRIC`, `trim(LEADING FROM s)`, `UNPIVOT EXCLUDE NULLS` | the same, without the needless words |
//! | `EXPLAIN (ANALYZE)`, `DROP … RESTRICT` | `EXPLAIN ANALYZE`, `DROP …` |
//! | `CREATE TABLE … AS query WITH NO DATA` | the query with `LIMIT 0` |

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::token_tree::{INTERNAL, Tree, fill, starts_with};

/// Parts a table's name from a column's in an internal name. No name of the user's can have it.
pub const QUALIFIER: char = '\0';
/// The internal name that stands for the end of a slice that has none.
pub const OPEN_END: &str = "end";
const CLAUSES: &str = "select from where group having window qualify order limit offset union except intersect";
const UNITS: [(&str, &str); 4] =
    [("quarters", "QUARTER"), ("decades", "DECADE"), ("centuries", "CENTURY"), ("millennia", "MILLENNIUM")];

/// Works on the trees between two brackets. It may change what is just inside one of theirs.
pub fn spell_out(mut trees: Vec<Tree>, is_statement: bool) -> Vec<Tree> {
    if is_statement {
        trees = statement(trees);
    } else if matches!(&trees[..], [show, name] if show.is("show") && !name.is("tables isnull notnull")) {
        trees[0].token.token = Token::make_keyword("DESCRIBE");
    }
    let mut out: Vec<Tree> = Vec::with_capacity(trees.len());
    // Where in `out` the first word of the open clause is.
    let mut clause: Option<usize> = None;
    let mut rest = trees.into_iter();
    while let Some(mut tree) = rest.next() {
        let (span, ahead) = (tree.token.span, rest.as_slice());
        let follows = |words| out.last().is_some_and(|last| last.is(words));
        let is_in = |word| clause.is_some_and(|at| out[at].is(word));
        let touches =
            |next: Token| ahead.first().is_some_and(|it| *it.kind() == next && it.token.span.start == span.end);
        match tree.kind() {
            Token::LParen | Token::LBracket => inside(&mut tree, &out),
            Token::Comma if is_in("from") && ends_from(ahead) => continue,
            Token::DoubleTilde if touches(Token::Tilde) => {
                tree.token.token = Token::make_keyword("GLOB");
                rest.next();
            }
            Token::Lt if touches(Token::Arrow) => {
                tree.token.token = Token::CustomBinaryOperator("<->".into());
                rest.next();
            }
            Token::Word(_) if follows(". as") => {}
            Token::Word(_)
                if is_in("from") && follows("from join ,") && starts_with(ahead, &[":"]) && ahead.len() > 1 =>
            {
                let length = table_length(&ahead[1..]);
                out.extend(fill("? AS ?", span, [rest.by_ref().skip(1).take(length).collect(), vec![tree]]));
                continue;
            }
            Token::Word(_) => match phrase(&tree, &out, ahead, is_in("order")) {
                Some((spelled, length)) => {
                    out.extend(spelled);
                    rest.by_ref().take(length).for_each(drop);
                    continue;
                }
                None if tree.is(CLAUSES) && !(tree.is("from") && follows("distinct")) => clause = Some(out.len()),
                None => {}
            },
            _ => {}
        }
        out.push(tree);
    }
    out
}

/// What to read for a word and some of the trees `ahead`, and how many of those that is.
fn phrase(word: &Tree, before: &[Tree], ahead: &[Tree], is_in_order_by: bool) -> Option<(Vec<Tree>, usize)> {
    let span = word.token.span;
    let follows = |words| before.last().is_some_and(|last| last.is(words));
    let second_last = before.len().checked_sub(2).map(|at| &before[at]);
    let follows_operand = before.last().is_some_and(|last| {
        matches!(last.kind(), Token::Word(_) | Token::Number(..) | Token::LParen)
            && !last.is("by and or not when then else")
    });
    let follows_star = follows("*") || second_last.is_some_and(|tree| tree.is("exclude"));
    let follows_set_operator = follows("union except intersect")
        || follows("all distinct") && second_last.is_some_and(|tree| tree.is("union except intersect"));
    Some(match () {
        _ if word.is("table") && follows_set_operator => (fill("FROM", span, []), 0),
        _ if word.is("asymmetric") && follows("between") && !starts_with(ahead, &["and"]) => (vec![], 0),
        _ if word.is("exclude") && follows("unpivot") && starts_with(ahead, &["nulls"]) => (vec![], 1),
        _ if word.is("ascending descending") && is_in_order_by && follows_operand => {
            (fill(if word.is("ascending") { "ASC" } else { "DESC" }, span, []), 0)
        }
        _ if word.is("unpack") && starts_with(ahead, &["("]) && starts_with(ahead[0].inside(), &["columns", "("]) => {
            (fill("* ?", span, [Some(ahead[0].inside().to_vec()).filter(|call| call.len() == 2)?]), 1)
        }
        _ if word.is("replace") && follows_star && !starts_with(ahead, &["( , as from"]) => {
            let length = ahead.iter().position(|tree| tree.is("as , from")).filter(|&at| ahead[at].is("as"))? + 2;
            (fill("REPLACE ( ? )", span, [ahead.get(..length)?.to_vec()]), length)
        }
        _ if word.is("fetch") && starts_with(ahead, &["first next"]) => {
            let end = ahead
                .iter()
                .position(|tree| tree.is("only"))
                .filter(|&end| end > 2 && ahead[end - 1].is("row rows"))?;
            let count = Some(&ahead[1..end - 1]).filter(|count| !count.iter().any(|tree| tree.is("percent")))?;
            (fill("LIMIT ?", span, [count.to_vec()]), end + 1)
        }
        _ if second_last.is_some_and(|tree| tree.is("interval")) && !follows(",") => {
            (fill(UNITS.iter().find(|unit| word.is(unit.0))?.1, span, []), 0)
        }
        _ => return None,
    })
}

/// Rewrites what is just inside a bracket, given the trees before it.
fn inside(bracket: &mut Tree, before: &[Tree]) {
    let (span, is_square) = (bracket.token.span, bracket.is("["));
    let Some(group) = &mut bracket.group else { return };
    let trees = &mut group.inside;
    let follows = |words| before.last().is_some_and(|last| last.is(words));
    let follows_symbol =
        before.last().is_some_and(|last| !matches!(last.kind(), Token::Word(_) | Token::Comma | Token::Colon));
    if is_square {
        open_slice(trees, span);
    } else if starts_with(trees, &["values", "("])
        && (follows("select any some all") || follows_symbol && !follows("("))
    {
        *trees = fill("FROM ( ? )", span, [std::mem::take(trees)]);
    } else if follows("trim") {
        let at = usize::from(starts_with(trees, &["both leading trailing"]));
        if starts_with(&trees[at..], &["from"]) {
            trees.remove(at);
        }
    } else if follows("sets") {
        while let Some(at) = trees.windows(3).position(|it| starts_with(it, &["grouping", "sets", "("])) {
            let sets = trees[at + 2].inside().to_vec();
            trees.splice(at..at + 3, sets);
        }
    } else if follows("rename") {
        qualify(trees, span);
    }
}

/// `from::step` and `from:-:step`, which leave the end out. `::` before a word is a cast, unless it comes first.
fn open_slice(trees: &mut Vec<Tree>, span: Span) {
    let length_at = |at: usize| match &trees[at..] {
        [colons, step @ ..] if *colons.kind() == Token::DoubleColon => {
            (at == 0 || step.first().is_none_or(|next| !matches!(next.kind(), Token::Word(_)))).then_some(1)
        }
        [first, minus, second, ..] if first.is(":") && *minus.kind() == Token::Minus && second.is(":") => Some(3),
        _ => None,
    };
    if let Some((at, length)) = (0..trees.len()).find_map(|at| Some((at, length_at(at)?))) {
        let template = if at + length < trees.len() { format!(": [{OPEN_END} :") } else { ":".into() };
        trees.splice(at..at + length, fill(&template, span, []));
    }
}

/// Makes one name of each `table.column`.
fn qualify(trees: &mut Vec<Tree>, span: Span) {
    let mut at = 0;
    while let Some([table, dot, column]) = trees.get(at..at + 3) {
        if let (Token::Word(table), true, Token::Word(column)) = (table.kind(), dot.is("."), column.kind()) {
            let mut name = trees[at].clone();
            name.token.token = Token::make_word(&format!("{}{QUALIFIER}{}", table.value, column.value), Some(INTERNAL));
            name.token.span = span;
            trees.splice(at..at + 3, [name]);
        }
        at += 1;
    }
}

fn ends_from(trees: &[Tree]) -> bool {
    trees.is_empty()
        || starts_with(trees, &["where having limit qualify select union"])
        || starts_with(trees, &["group order", "by"])
}

/// How many trees the name, the call or the subquery takes up that they start with.
fn table_length(trees: &[Tree]) -> usize {
    let mut length = 1 + usize::from(starts_with(trees, &["lateral", "("]));
    while starts_with(&trees[length..], &["."]) && length + 1 < trees.len() {
        length += 2;
    }
    length += usize::from(starts_with(&trees[length..], &["("]));
    length + if starts_with(&trees[length..], &["with", "ordinality"]) { 2 } else { 0 }
}

fn statement(mut trees: Vec<Tree>) -> Vec<Tree> {
    let Some(span) = trees.first().map(|first| first.token.span) else { return trees };
    let length = trees.len();
    let ends_with = |words: &[&str]| length > words.len() && starts_with(&trees[length - words.len()..], words);
    if starts_with(&trees, &["explain", "("]) && matches!(trees[1].inside(), [option] if option.is("analyze")) {
        trees.splice(1..2, fill("ANALYZE", span, []));
    } else if starts_with(&trees, &["drop"])
        && length > 3
        && ends_with(&["restrict"])
        && !trees[length - 2].is(", exists .")
    {
        trees.pop();
    } else if starts_with(&trees, &["create"]) && ends_with(&["with", "data"]) {
        trees.truncate(length - 2);
    } else if starts_with(&trees, &["create"]) && ends_with(&["on", "commit", "preserve", "rows"]) {
        trees.truncate(length - 4);
    } else if starts_with(&trees, &["create"])
        && ends_with(&["with", "no", "data"])
        && let Some(at) = trees.iter().position(|tree| tree.is("as"))
    {
        trees.truncate(length - 3);
        let query = trees.split_off(at + 1);
        trees.extend(fill("FROM ( ? ) LIMIT ?", span, [query, vec![number("0", span)]]));
    }
    trees
}

fn number(digits: &str, span: Span) -> Tree {
    Tree { token: TokenWithSpan::new(Token::Number(digits.into(), false), span), group: None }
}
