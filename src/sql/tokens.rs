//! Cuts a statement into tokens, and respells the forms that `sqlparser` cannot read as ones that it can.
//!
//! Tokens keep their places when they move, so an error still points at what the user wrote.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::{Grammar, syntax_error};
use super::limits;
use super::place::Locate;
use crate::error::{Error, Result};

/// Quotes the names that respelling brings in. No name of the user's can have it.
pub const INTERNAL: char = '[';

pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    limits::check(super::spans(text).take(limits::TOKENS + 1).count(), limits::TOKENS, "words, symbols and spaces")?;
    let mut tokens = Tokenizer::new(&Grammar, text)
        .tokenize_with_location()
        .map_err(|cause| syntax_error(cause.message.to_lowercase()).near(cause.location))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(order_clauses(respell(tokens)?))
}

fn keyword(token: Option<&TokenWithSpan>) -> Keyword {
    match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    }
}

/// Whether it is this word, unquoted. Not every word of ours is a keyword to the parser.
pub fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

fn spelled(text: &str, span: Span) -> impl Iterator<Item = TokenWithSpan> {
    text.split(' ').map(move |word| {
        let token = match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            _ => word.strip_prefix(INTERNAL).map_or_else(|| Token::make_keyword(word), internal),
        };
        TokenWithSpan::new(token, span)
    })
}

fn internal(name: &str) -> Token {
    Token::make_word(name, Some(INTERNAL))
}

/// The changes that need only a token's neighbours.
fn respell(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    // For each open bracket and for the statement, the parentheses to add at its end.
    let mut owed = vec![0];
    let pay = |out: &mut Vec<_>, count, span| out.extend((0..count).map(|_| TokenWithSpan::new(Token::RParen, span)));
    let mut rest = tokens.into_iter();
    while let Some(mut token) = rest.next() {
        let (span, ahead) = (token.span, rest.as_slice());
        let next = ahead.first().map_or(&Token::EOF, |next| &next.token);
        let previous = out.last().map_or(&Token::LParen, |previous| &previous.token);
        let is = |word| is_word(&token.token, word);
        let starts_query = *previous == Token::LParen || owed.len() == 1 && keyword(out.last()) == AS;
        let names_table = matches!(next, Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen);
        let describes = is("describe") || out.is_empty() && (is("desc") || is("show"));
        if starts_query && is("show") && is_word(next, "tables") {
            rest.next();
            out.extend(spelled("SELECT * FROM [tables ( )", span));
            continue;
        } else if starts_query && names_table && (describes || is("summarize")) && keyword(ahead.first()) != ALL {
            out.extend(spelled(
                if describes { "SELECT * FROM [describe ( (" } else { "SELECT * FROM [summarize ( (" },
                span,
            ));
            match keyword(ahead.first()) {
                SELECT | WITH | FROM => {}
                first => {
                    out.extend(spelled("FROM", span));
                    if first == TABLE {
                        rest.next();
                    }
                }
            }
            *owed.last_mut().expect("the statement is never closed") += 2;
            continue;
        }
        let joins = |at: usize| ahead.iter().take(at).any(|token| is_word(&token.token, "join"));
        let refused = match () {
            _ if is("asof") && joins(3) => "ASOF JOIN",
            _ if is("positional") && joins(1) => "POSITIONAL JOIN",
            _ if is("using") && is_word(next, "sample") => "USING SAMPLE",
            _ => "",
        };
        if !refused.is_empty() {
            return Err(Error::unsupported(refused).near(span.start));
        }
        match &mut token.token {
            Token::Word(word) if *previous == Token::Period => word.keyword = NoKeyword,
            Token::Mul if *next == Token::Mul && ahead[0].span.start == span.end => {
                rest.next();
                token.token = Token::Caret;
            }
            Token::LParen | Token::LBracket | Token::LBrace => {
                owed.push(0);
                limits::check(owed.len() - 1, limits::EXPRESSION_LEVELS, "levels in an expression").near(span.start)?;
                let follows_call = out.len() > 1 && out[out.len() - 2].token == Token::RParen;
                if follows_call && keyword(out.last()) == FILTER && keyword(ahead.first()) != WHERE {
                    out.push(token);
                    out.extend(spelled("WHERE", span));
                    continue;
                }
            }
            Token::RParen | Token::RBracket | Token::RBrace if owed.len() > 1 => {
                pay(&mut out, owed.pop().unwrap_or(0), span)
            }
            _ => {}
        }
        out.push(token);
    }
    pay(&mut out, owed[0], Span::empty());
    Ok(out)
}

/// A `SELECT`'s clauses, in the one order that the parser takes.
const CLAUSES: [Keyword; 10] = [SELECT, FROM, WHERE, GROUP, CLUSTER, DISTRIBUTE, SORT, HAVING, WINDOW, QUALIFY];

/// The tokens between two brackets.
#[derive(Default)]
struct Level {
    /// Of the `SELECT` that is open: each clause's first word, and where that is.
    clauses: Vec<(Keyword, usize)>,
    /// Whether a `FROM` here would start a query.
    awaits_query: bool,
    /// Whether other words may come first, as after `WITH`.
    is_patient: bool,
}

/// Lets `FROM` come first, with or without a `SELECT`, and `DISTRIBUTE BY` and its kin come late.
fn order_clauses(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let awaits_query = !matches!(keyword(tokens.first()), COPY | DELETE | UPDATE);
    let (mut level, mut outer) = (Level { awaits_query, is_patient: true, ..Level::default() }, Vec::new());
    let mut rest = tokens.into_iter();
    while let Some(token) = rest.next() {
        let (word, previous) = (keyword(Some(&token)), keyword(out.last()));
        let is_open = !level.clauses.is_empty();
        let before_by = keyword(rest.as_slice().first()) == BY;
        let awaited = level.awaits_query;
        level.awaits_query &= level.is_patient || matches!(word, ALL | DISTINCT | BY | NAME | WITH);
        match word {
            _ if token.token == Token::LParen => {
                outer.push(std::mem::replace(&mut level, Level { awaits_query: true, ..Level::default() }));
            }
            _ if token.token == Token::RParen => {
                level.close(&mut out);
                level = outer.pop().unwrap_or_default();
            }
            _ if is_open && previous == AS => {}
            WITH => level.is_patient |= awaited && !is_open,
            UNION | EXCEPT | INTERSECT => {
                level.close(&mut out);
                level.awaits_query = true;
            }
            ORDER if before_by => level.close(&mut out),
            LIMIT | OFFSET | FETCH => level.close(&mut out),
            FROM if if is_open { previous == DISTINCT } else { !awaited } => {}
            SELECT | FROM => level.clauses.push((word, out.len())),
            WHERE | HAVING | WINDOW | QUALIFY if is_open => level.clauses.push((word, out.len())),
            GROUP | CLUSTER | DISTRIBUTE | SORT if is_open && before_by => level.clauses.push((word, out.len())),
            _ => {}
        }
        out.push(token);
    }
    level.close(&mut out);
    out
}

impl Level {
    /// Ends the open `SELECT`. Clauses that have no right to move stay where the parser will object to them.
    fn close(&mut self, out: &mut Vec<TokenWithSpan>) {
        let clauses = std::mem::take(&mut self.clauses);
        let rank = |word: Keyword| CLAUSES.iter().position(|clause| *clause == word);
        let Some(&(first, start)) = clauses.first() else { return };
        let may_move = |word: &Keyword| matches!(word, CLUSTER | DISTRIBUTE | SORT) || first == FROM && *word == SELECT;
        let words = || clauses.iter().map(|clause| clause.0);
        if !words().map(rank).is_sorted() && words().filter(|word| !may_move(word)).map(rank).is_sorted() {
            let mut parts: Vec<_> = clauses.iter().rev().map(|&(word, at)| (rank(word), out.split_off(at))).collect();
            parts.sort_by_key(|part| part.0);
            out.extend(parts.into_iter().flat_map(|part| part.1));
        }
        if words().all(|word| word != SELECT) {
            let span = out[start].span;
            out.splice(start..start, spelled("SELECT *", span));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(text: &str) -> String {
        tokenize(text).unwrap().iter().map(|token| token.token.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn from_may_come_first() {
        assert_eq!(respelled("FROM t WHERE a"), "SELECT * FROM t WHERE a");
        assert_eq!(respelled("FROM t SELECT a UNION ALL FROM u"), "SELECT a FROM t UNION ALL SELECT * FROM u");
        assert_eq!(respelled("WITH c AS (FROM t) FROM c"), "WITH c AS ( SELECT * FROM t ) SELECT * FROM c");
    }

    #[test]
    fn a_from_inside_an_expression_stays() {
        for text in ["SELECT substring ( name FROM 2 )", "SELECT a IS DISTINCT FROM b FROM t", "COPY t FROM 'x'"] {
            assert_eq!(respelled(text), text);
        }
    }

    #[test]
    fn partition_clauses_may_come_late() {
        assert_eq!(
            respelled("SELECT a FROM t HAVING b QUALIFY c DISTRIBUTE BY d SORT BY e LIMIT 1"),
            "SELECT a FROM t DISTRIBUTE BY d SORT BY e HAVING b QUALIFY c LIMIT 1"
        );
    }
}
