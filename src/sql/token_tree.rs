//! Tokens nested by their brackets, and patterns that match and make them.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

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
    pub close: Option<TokenWithSpan>,
}

/// Whether it is this word, unquoted. Not every word of ours is a keyword to the parser.
pub fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

impl Tree {
    pub fn of(token: Token, span: Span) -> Self {
        Self { token: TokenWithSpan::new(token, span), group: None }
    }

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
