//! Steps of parsing that several statements share.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::{ON, RETURNING};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use std::sync::Arc;

use super::location::Locate;
use super::syntax::simple_name;
use super::token_tree::is_word;
use crate::error::{Error, Result};

/// Syntax that later statements parse anew. Its tokens have no places, since those are in a statement that has gone.
#[derive(Clone)]
pub struct Kept(Arc<[TokenWithSpan]>);

impl Kept {
    /// What `parse` gives, and the tokens that it took.
    pub fn parse<'a, T, E>(
        parser: &mut Parser<'a>,
        parse: impl FnOnce(&mut Parser<'a>) -> Result<T, E>,
    ) -> Result<(T, Self), E> {
        let start = parser.index();
        let parsed = parse(parser)?;
        let tokens = (start..parser.index()).map(|at| TokenWithSpan::wrap(parser.token_at(at).token.clone()));
        Ok((parsed, Self(tokens.collect())))
    }

    pub fn tokens(&self) -> usize {
        self.0.len()
    }

    pub fn expr(&self) -> Result<ast::Expr> {
        Ok(super::dialect::parser(self.0.to_vec()).parse_expr()?)
    }

    pub fn query(&self) -> Result<Box<ast::Query>> {
        last_query(&mut super::dialect::parser(self.0.to_vec()))
    }
}

/// Takes the next token if it is this word.
pub fn take_word(parser: &mut Parser, word: &str) -> bool {
    let found = is_word(&parser.peek_token_ref().token, word);
    if found {
        parser.advance_token();
    }
    found
}

/// Takes the next tokens if they are all of these words.
pub fn take_words(parser: &mut Parser, words: &str) -> bool {
    words.split(' ').enumerate().all(|(at, word)| is_word(&parser.peek_nth_token_ref(at).token, word))
        && words.split(' ').all(|word| take_word(parser, word))
}

pub fn expect_end(parser: &mut Parser) -> Result<()> {
    match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(()),
        next => Ok(parser.expected_ref("the end of the statement", next)?),
    }
}

/// A query that runs to the end of the statement.
pub fn last_query(parser: &mut Parser) -> Result<Box<ast::Query>> {
    let query = parser.parse_query()?;
    if parser.peek_keyword(ON) || parser.peek_keyword(RETURNING) {
        return Err(refuse_next(parser, "a statement with"));
    }
    expect_end(parser)?;
    Ok(query)
}

/// Refuses the form that `start` and the next word begin.
pub fn refuse_next(parser: &Parser, start: &str) -> Error {
    let next = parser.peek_token_ref();
    if next.token == Token::EOF {
        return super::dialect::syntax_error(format!("the statement ends after {start}"));
    }
    Error::unsupported(format!("{start} {}", next.token.to_string().to_uppercase())).near(next.span.start)
}

pub fn table_name(parser: &mut Parser) -> Result<Ident> {
    Ok(simple_name(&parser.parse_object_name(false)?)?.clone())
}

/// Whether a statement starts as a query does, in any of the forms that stand for one.
pub fn is_query(text: &str) -> Result<bool> {
    Ok(super::tokens::tokenize(text)?.first().is_some_and(|first| starts_query(&first.token)))
}

pub fn starts_query(token: &Token) -> bool {
    *token == Token::LParen || ["select", "with", "values"].iter().any(|word| is_word(token, word))
}

/// `(a, b)`, if that is next and is no query.
pub fn column_names(parser: &mut Parser) -> Result<Vec<Ident>> {
    if starts_query(&parser.peek_nth_token_ref(1).token) || !parser.consume_token(&Token::LParen) {
        return Ok(Vec::new());
    }
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::RParen)?;
    Ok(names)
}
