//! Cuts a statement into tokens, nested by their brackets, for [`desugar`] and [`order_clauses`] to work on.
//!
//! Tokens keep their places when they move, so an error still points at what the user wrote.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::clauses::order_clauses;
use super::desugar::desugar;
use super::dialect::{Grammar, syntax_error};
use super::limits;
use super::location::Locate;
use crate::error::Result;

/// Quotes the names that desugaring brings in. No name of the user's can have it.
pub const INTERNAL: char = '[';

/// A token, or an opening bracket with all that follows it up to its partner.
#[derive(Clone)]
pub struct Tree {
    pub token: TokenWithSpan,
    pub group: Option<Box<Group>>,
}

#[derive(Clone)]
pub struct Group {
    pub inside: Vec<Tree>,
    /// The parser objects if it is missing, or of the wrong kind.
    close: Option<TokenWithSpan>,
}

pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    limits::check(super::spans(text).take(limits::TOKENS + 1).count(), limits::TOKENS, "words, symbols and spaces")?;
    let tokens = Tokenizer::new(&Grammar, text)
        .tokenize_with_location()
        .map_err(|cause| syntax_error(cause.message.to_lowercase()).near(cause.location))?;
    let statement = nest(&mut tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))), 0)?;
    let mut out = Vec::new();
    flatten(statement.inside, true, &mut out)?;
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
    for Tree { token, group } in order_clauses(desugar(trees, is_statement)?, is_statement) {
        out.push(token);
        if let Some(Group { inside, close }) = group.map(|group| *group) {
            flatten(inside, false, out)?;
            out.extend(close);
        }
    }
    Ok(())
}

/// Whether it is this word, unquoted. Not every word of ours is a keyword to the parser.
pub fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

impl Tree {
    pub fn kind(&self) -> &Token {
        &self.token.token
    }

    pub fn keyword(&self) -> Keyword {
        if let Token::Word(word) = self.kind() { word.keyword } else { Keyword::NoKeyword }
    }

    /// Whether it is one of the words between the spaces, or a bracket or a symbol that is spelled so.
    pub fn is(&self, words: &str) -> bool {
        words
            .split(' ')
            .any(|word| symbol(word).map_or_else(|| is_word(self.kind(), word), |symbol| *self.kind() == symbol))
    }

    pub fn inside(&self) -> &[Tree] {
        self.group.as_ref().map_or(&[], |group| &group.inside)
    }
}

/// Whether the trees start with ones that fit these choices of [`Tree::is`].
pub fn starts_with(trees: &[Tree], choices: &[&str]) -> bool {
    trees.len() >= choices.len() && trees.iter().zip(choices).all(|(tree, words)| tree.is(words))
}

fn symbol(text: &str) -> Option<Token> {
    Some(match text {
        "(" => Token::LParen,
        "[" => Token::LBracket,
        "*" => Token::Mul,
        "%" => Token::Mod,
        "," => Token::Comma,
        "." => Token::Period,
        ":" => Token::Colon,
        "->" => Token::Arrow,
        _ => return None,
    })
}

/// The words of `template`, with one of `parts` for each `?`. A word after `[` is an [`INTERNAL`] name.
pub fn fill<const N: usize>(template: &str, span: Span, parts: [Vec<Tree>; N]) -> Vec<Tree> {
    fn read<'a>(
        words: &mut impl Iterator<Item = &'a str>,
        span: Span,
        parts: &mut impl Iterator<Item = Vec<Tree>>,
    ) -> Vec<Tree> {
        let mut trees = Vec::new();
        while let Some(word) = words.next().filter(|word| *word != ")") {
            if word == "?" {
                trees.extend(parts.next().unwrap_or_default());
                continue;
            }
            let token = match word.strip_prefix(INTERNAL) {
                Some(name) => Token::make_word(name, Some(INTERNAL)),
                None => symbol(word).unwrap_or_else(|| Token::make_keyword(word)),
            };
            let close = Some(TokenWithSpan::new(Token::RParen, span));
            let group = (word == "(").then(|| Box::new(Group { inside: read(words, span, parts), close }));
            trees.push(Tree { token: TokenWithSpan::new(token, span), group });
        }
        trees
    }
    read(&mut template.split(' '), span, &mut parts.into_iter())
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
