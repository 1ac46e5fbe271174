//! `ARRAY<T>`, `MAP<K, V>` and `STRUCT<name: T>`, as `T[]`, `MAP(K, V)` and `STRUCT(name T)`.
//!
//! The parser can take either spelling of a map, but not both.

use std::collections::VecDeque;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::error::Result;
use crate::sql::dialect::syntax_error;
use crate::sql::limits;
use crate::sql::location::Locate;
use crate::sql::token_tree::{Group, Tree, fill};

/// After one of these, `map < a` compares a column.
const BEFORE_OPERAND: &str = "select distinct all not by and or where on when then else case having qualify like ilike \
    between from in to glob escape zone if for limit offset using div rlike regexp both leading trailing placing interval \
    rows range groups assert default";

/// Works on the trees between two brackets, and not on those further in.
pub fn respell_types(trees: Vec<Tree>) -> Result<Vec<Tree>> {
    let (mut out, mut rest) = (Vec::<Tree>::with_capacity(trees.len()), VecDeque::from(trees));
    while !rest.is_empty() {
        let expects_type = |last: &Tree| match last.kind() {
            Token::Word(_) => !last.is(BEFORE_OPERAND),
            other => *other == Token::DoubleColon,
        };
        if opens_type(&rest) && out.last().is_some_and(expects_type) {
            let span = rest[0].token.span;
            out.extend(read_type(&mut rest, span, 0).near(span.start)?);
        } else {
            out.extend(rest.pop_front());
        }
    }
    Ok(out)
}

fn opens_type(rest: &VecDeque<Tree>) -> bool {
    rest.get(1).is_some_and(|next| *next.kind() == Token::Lt) && rest[0].is("array map struct")
}

fn read_type(rest: &mut VecDeque<Tree>, span: Span, depth: usize) -> Result<Vec<Tree>> {
    limits::check(depth, limits::SUBSCRIPTS, "levels in a type")?;
    if !opens_type(rest) {
        let ends = |tree: &Tree| matches!(tree.kind(), Token::Comma | Token::Gt | Token::ShiftRight);
        return Ok(rest.drain(..rest.iter().position(ends).unwrap_or(rest.len())).collect());
    }
    let (kind, mut inside) = (rest[0].clone(), Vec::new());
    rest.drain(..2);
    loop {
        if kind.is("struct") {
            inside.extend(rest.pop_front());
            rest.pop_front_if(|next| next.is(":"));
        }
        inside.extend(read_type(rest, span, depth + 1)?);
        match rest.pop_front() {
            Some(comma) if comma.is(",") && !kind.is("array") => inside.push(comma),
            Some(end) if *end.kind() == Token::Gt => break,
            Some(ends) if *ends.kind() == Token::ShiftRight => {
                rest.push_front(Tree::of(Token::Gt, ends.token.span));
                break;
            }
            _ => return Err(syntax_error(format!("expected > to end {}<", kind.kind()))),
        }
    }
    if !kind.is("array") {
        return Ok(fill("? ( ? )", span, [vec![kind], inside]));
    }
    let empty = Group { inside: Vec::new(), close: Some(TokenWithSpan::new(Token::RBracket, span)) };
    inside.push(Tree { group: Some(Box::new(empty)), ..Tree::of(Token::LBracket, span) });
    Ok(inside)
}
