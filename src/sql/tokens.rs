//! Cuts a statement into tokens, nested by their brackets, for [`desugar`] and [`order_clauses`] to work on.
//!
//! Tokens keep their places when they move, so an error still points at what the user wrote.

use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::clauses::order_clauses;
use super::desugar::desugar;
use super::dialect::{Grammar, syntax_error};
use super::hive::respell;
use super::limits;
use super::location::Locate;
use super::shorthand::spell_out;
use super::split::spans;
use super::token_tree::{Group, Tree};
use crate::error::Result;

pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    limits::check(spans(text).take(limits::TOKENS + 1).count(), limits::TOKENS, "words, symbols and spaces")?;
    let tokens = Tokenizer::new(&Grammar, text)
        .tokenize_with_location()
        .map_err(|cause| syntax_error(cause.message.to_lowercase()).near(cause.location))?;
    let statement = nest(&mut tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))), 0)?;
    let mut out = Vec::new();
    flatten(super::macros::group_bodies(statement.inside), true, &mut out)?;
    Ok(out)
}

fn nest(tokens: &mut impl Iterator<Item = TokenWithSpan>, depth: usize) -> Result<Group> {
    let mut inside = Vec::new();
    while let Some(token) = tokens.next() {
        let group = match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                limits::check(depth + 1, limits::EXPRESSION_LEVELS, "levels in an expression")
                    .near(token.span.start)?;
                Some(Box::new(nest(tokens, depth + 1)?))
            }
            Token::RParen | Token::RBracket | Token::RBrace if depth > 0 => {
                return Ok(Group { inside, close: Some(token) });
            }
            _ => None,
        };
        inside.push(Tree { token, group });
        // Each `[]` after a type nests it once more.
        let subscripts = inside.iter().rev().take_while(|tree| *tree.kind() == Token::LBracket).count();
        limits::check(subscripts, limits::SUBSCRIPTS, "subscripts in a row")?;
    }
    Ok(Group { inside, close: None })
}

fn flatten(trees: Vec<Tree>, is_statement: bool, out: &mut Vec<TokenWithSpan>) -> Result<()> {
    let trees = super::query_forms::rewrite(spell_out(respell(trees, is_statement)?, is_statement))?;
    for Tree { token, group } in order_clauses(desugar(trees, is_statement)?, is_statement) {
        out.push(token);
        if let Some(Group { inside, close }) = group.map(|group| *group) {
            flatten(inside, false, out)?;
            out.extend(close);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn desugared(text: &str) -> String {
        tokenize(text).unwrap().iter().map(|token| token.token.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn from_may_come_first() {
        assert_eq!(desugared("FROM t WHERE a"), "SELECT * FROM t WHERE a");
        assert_eq!(desugared("FROM t SELECT a UNION ALL FROM u"), "SELECT a FROM t UNION ALL SELECT * FROM u");
        assert_eq!(desugared("WITH c AS (FROM t) FROM c"), "WITH c AS ( SELECT * FROM t ) SELECT * FROM c");
    }

    #[test]
    fn a_from_inside_an_expression_stays() {
        for text in ["SELECT substring ( name FROM 2 )", "SELECT a IS DISTINCT FROM b FROM t", "COPY t FROM 'x'"] {
            assert_eq!(desugared(text), text);
        }
    }

    #[test]
    fn partition_clauses_may_come_late() {
        assert_eq!(
            desugared("SELECT a FROM t HAVING b QUALIFY c DISTRIBUTE BY d SORT BY e LIMIT 1"),
            "SELECT a FROM t DISTRIBUTE BY d SORT BY e HAVING b QUALIFY c LIMIT 1"
        );
    }

    #[test]
    fn other_clauses_out_of_order_are_left_for_the_parser_to_refuse() {
        let text = "SELECT a FROM t GROUP BY a WHERE b";
        assert_eq!(desugared(text), text);
    }
}
