//! DuckDB's grammar as `sqlparser` has it, with DuckDB's own precedence of operators.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, InTarget, TypedString, UnaryOperator};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::location::Locate;
use super::{hive, limits};
use crate::error::{Error, ErrorKind};

const COMPARISON: u8 = 18;
pub const MATCHING: u8 = 20;
const OTHER_OPERATOR: u8 = 21;
const POWER: u8 = 45;
const SIGN: u8 = 46;
const TIME_ZONE: u8 = 47;

/// The types that may stand before a literal, and that the parser does not know.
const NAMED_TYPES: [&str; 4] = ["timestamp_s", "timestamp_ms", "timestamp_ns", "timestamptz_ns"];

#[derive(Debug)]
pub struct Grammar;

pub fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    // The parser counts a level of brackets, calls or queries up to three times.
    Parser::new(&Grammar).with_recursion_limit(3 * limits::EXPRESSION_LEVELS).with_tokens_with_locations(tokens)
}

macro_rules! accepts {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for Grammar {
    accepts! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_aggregate_order_by_with_empty_args supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_comparison_in_between_low_bound
        supports_cte_materialization supports_dictionary_syntax supports_filter_during_aggregation
        supports_group_by_expr supports_in_empty_list supports_lambda_keyword_syntax supports_map_typedef_with_parentheses
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_notnull_operator
        supports_prewhere supports_numeric_literal_underscores supports_order_by_all supports_select_item_multi_column_alias supports_select_wildcard_exclude
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_select_wildcard_replace
        supports_string_escape_constant supports_tilde_like_match_operator supports_trailing_commas
        supports_values_as_table_factor supports_window_function_null_treatment_arg
    }

    /// The parser asks for this where no method says what DuckDB takes, as for `//` and `STRUCT(…)`.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || matches!(letter, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        matches!(letter, '"' | '`')
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        use Keyword::*;
        matches!(keyword, CASE | CAST | TRY_CAST | NOT | EXISTS)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => COMPARISON,
            Precedence::Between | Precedence::Like => MATCHING,
            Precedence::Ampersand | Precedence::Caret | Precedence::Pipe => OTHER_OPERATOR,
            Precedence::AtTz => TIME_ZONE,
            other => DuckDbDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match &parser.peek_token_ref().token {
            Token::Caret => POWER,
            Token::StringConcat | Token::CaretAt | Token::Tilde | Token::ExclamationMarkTilde | Token::DoubleTilde => {
                OTHER_OPERATOR
            }
            Token::CustomBinaryOperator(_) => OTHER_OPERATOR,
            Token::Colon => 0,
            Token::Word(word) if word.keyword == Keyword::COLLATE => TIME_ZONE + 1,
            Token::Word(word) if word.keyword == Keyword::DIV && hive::is_div(parser) => {
                self.prec_value(Precedence::MulDivModOp)
            }
            Token::Word(word)
                if matches!(word.keyword, Keyword::XOR | Keyword::DIV | Keyword::MEMBER | Keyword::MATCH) =>
            {
                0
            }
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        use Keyword::*;
        let op = match &parser.peek_token_ref().token {
            Token::Minus => UnaryOperator::Minus,
            Token::Plus => UnaryOperator::Plus,
            Token::AtSign => UnaryOperator::PGAbs,
            // Taking one of these for a column would put the error at some later word.
            Token::Word(word)
                if matches!(word.keyword, FROM | WHERE | SELECT | HAVING | AND | OR | THEN | WHEN | AS) =>
            {
                return Some(parser.expected_ref("an expression", parser.peek_token_ref()));
            }
            word if NAMED_TYPES.iter().any(|name| super::token_tree::is_word(word, name))
                && matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_)) =>
            {
                let typed = parser.parse_data_type().and_then(|data_type| {
                    Ok(TypedString { data_type, value: parser.parse_value()?, uses_odbc_syntax: false })
                });
                return Some(typed.map(Expr::TypedString));
            }
            Token::Word(word) if word.keyword == ARRAY => return hive::array_call(parser),
            Token::Word(word) if word.keyword == PRIOR => return Some(parser.parse_identifier().map(Expr::Identifier)),
            _ => return None,
        };
        parser.advance_token();
        Some(parser.parse_subexpr(SIGN).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    /// `&&`, `^@`, `DIV`, `GLOB`, and `x IN list` with no parentheses.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let is = |at, keyword| matches!(&parser.peek_nth_token_ref(at).token, Token::Word(w) if w.keyword == keyword);
        let negated = is(0, Keyword::NOT);
        let at = usize::from(negated);
        let op = match parser.peek_nth_token_ref(at).token {
            Token::Overlap => Some(BinaryOperator::PGOverlap),
            Token::CaretAt => Some(BinaryOperator::PGStartsWith),
            _ if is(0, Keyword::DIV) => Some(BinaryOperator::MyIntegerDivide),
            _ if is(at, Keyword::GLOB) => Some(BinaryOperator::Glob),
            _ if is(at, Keyword::IN) && parser.peek_nth_token_ref(at + 1).token != Token::LParen => None,
            _ => return None,
        };
        // The left side has to be copied, which a long chain would do again and again.
        let operands = std::iter::successors(Some(left), |node| match node {
            Expr::In { expr, .. } | Expr::BinaryOp { left: expr, .. } | Expr::UnaryOp { expr, .. } => Some(expr),
            _ => None,
        });
        if operands.count() > limits::EXPRESSION_LEVELS {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        (0..=at).for_each(|_| parser.advance_token());
        Some(parser.parse_subexpr(precedence).map(|right| {
            let (left, right) = (Box::new(left.clone()), Box::new(right));
            let test = match op {
                Some(op) => Expr::BinaryOp { left, op, right },
                None => Expr::In { expr: left, target: InTarget::Unnest(right), negated: false, global: false },
            };
            if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) } } else { test }
        }))
    }
}

pub fn syntax_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Syntax, format!("syntax error: {message}"))
}

impl From<ParserError> for Error {
    fn from(cause: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = cause else {
            return limits::exceeded(limits::EXPRESSION_LEVELS, "levels in an expression");
        };
        // The parser gives the place only as the end of its message, and none for the end of the text.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, location) = located.unwrap_or((&text, Location::new(u32::MAX.into(), 1)));
        if message.starts_with("No infix parser") {
            return Error::unsupported("this operator").near(location);
        }
        let message = message.replacen("Expected:", "expected", 1).replacen("found:", "found", 1);
        let message = message.replace("found EOF", "found the end of the statement");
        syntax_error(message.chars().take(200).collect::<String>()).near(location)
    }
}
