//! `<=>`, `DIV`, `array(…)` and `count(DISTINCT a, b)`.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::error::Result;
use crate::expr::{self, Comparison, Expr, call};
use crate::plan::{bigint, is_null, not, only_if};
use crate::sql::cast::convert;
use crate::sql::token_tree::is_word;

/// What may follow an item of a `SELECT`, or a subquery.
const CLAUSES: &str = "from prewhere where group having window qualify cluster distribute sort order limit offset fetch \
    union except intersect";

fn starts_clause(token: &Token) -> bool {
    CLAUSES.split(' ').any(|word| is_word(token, word))
}

/// Whether the next word, `DIV`, is the operator, and not the alias of an item.
pub fn is_div(parser: &Parser) -> bool {
    match &parser.peek_nth_token_ref(1).token {
        Token::Comma | Token::RParen | Token::EOF => false,
        next => !starts_clause(next),
    }
}

/// Parses `array(a, b)`, if that is next. `ARRAY(query)` is left to the parser.
pub fn array_call(parser: &mut Parser) -> Option<Result<ast::Expr, ParserError>> {
    let token = |at: usize| &parser.token_at(parser.index() + at).token;
    let opened = (1..).take_while(|&at| *token(at) == Token::LParen).count();
    let mut is_query = ["select", "with", "values"].iter().any(|word| is_word(token(1 + opened), word));
    // A query in more brackets may be only the start of the first item.
    let (mut at, mut depth, mut least) = (1 + opened, opened, opened);
    while is_query && least > 1 && *token(at) != Token::EOF {
        depth = depth + usize::from(*token(at) == Token::LParen) - usize::from(*token(at) == Token::RParen);
        at += 1;
        if depth < least {
            least = depth;
            is_query = *token(at) == Token::RParen || starts_clause(token(at));
        }
    }
    if opened == 0 || is_query {
        return None;
    }
    let name = Ident::with_span(parser.next_token().span, "list_value");
    Some(parser.parse_function(ObjectName::from(vec![name])))
}

/// Between lists of numbers, `<=>` keeps DuckDB's meaning.
pub fn null_safe_equal(left: Expr, right: Expr) -> Result<Expr> {
    let is_vector = |side: &Expr| matches!(side.data_type(), DataType::List(item) if item.data_type().is_numeric());
    if is_vector(&left) && is_vector(&right) {
        return call("list_cosine_distance", vec![left, right]);
    }
    expr::compare(Comparison::NotDistinct, left, right)
}

/// A BIGINT, rounded toward zero. It is NULL if the divisor is zero.
pub fn integer_divide(left: Expr, right: Expr) -> Result<Expr> {
    let number = |side: Expr| match side.data_type() {
        DataType::Null => convert(side, &DataType::Int64),
        small if small.is_signed_integer() => convert(side, &DataType::Int64),
        other if other.is_numeric() => Ok(side),
        _ => convert(side, &DataType::Float64),
    };
    let (left, right) = (number(left)?, number(right)?);
    let is_whole = left.data_type().is_integer() && right.data_type().is_integer();
    let right = call("nullif", vec![right, bigint(0)])?;
    let quotient = if is_whole {
        call("//", vec![left, right])?
    } else {
        // Without the remainder, the quotient is so near a whole number that the cast rounds it to that.
        let remainder = call("%", vec![left.clone(), right.clone()])?;
        call("/", vec![call("-", vec![left, remainder])?, right])?
    };
    convert(quotient, &DataType::Int64)
}

/// What `count(DISTINCT a, b)` counts: the values together, unless one is NULL.
pub fn distinct_row(values: Vec<Expr>) -> Result<Expr> {
    let is_whole = Expr::And(values.iter().map(|value| not(is_null(value.clone()))).collect());
    Ok(only_if(is_whole, call("row", values)?))
}
