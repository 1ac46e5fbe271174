//! Names the stretches of half-typed SQL, for highlighting and completion.

use super::screen::{Screen, Style};
use crate::sql::{self, Span};

/// The keywords of the SQL that mrsql runs, its types, and the options of `COPY`.
pub const KEYWORDS: &str = "\
    ALL ANALYZE AND ANTI ANY AS ASC ASSERT BETWEEN BY CASE CAST CLUSTER COMPARE COPY CREATE CROSS CUBE CURRENT DESC \
    DESCRIBE DISTINCT DISTRIBUTE DROP ELSE END ESCAPE EXCEPT EXCLUDE EXISTS EXPLAIN EXTRACT FALSE FILTER FIRST \
    FOLLOWING FROM FULL GROUP GROUPING HAVING IF ILIKE IN INNER INSERT INTERSECT INTO IS JOIN LAST LATERAL LEFT LIKE \
    LIMIT MACRO NATURAL NOT NULL NULLS OFFSET ON OR ORDER OUTER OVER PARTITION PRECEDING QUALIFY RANGE REPLACE RESET RIGHT \
    ROLLUP ROW ROWS SELECT SEMI SET SETS SHOW SORT SUMMARIZE TABLE TABLES THEN TO TRUE TRY_CAST UNBOUNDED UNION USING \
    VALUES VARIABLE VIEW WHEN WHERE WINDOW WITH \
    BIGINT BLOB BOOLEAN DATE DECIMAL DOUBLE FLOAT HUGEINT INTEGER INTERVAL SMALLINT TIME TIMESTAMP TINYINT VARCHAR \
    COMPRESSION FORMAT HEADER OVERWRITE PARTITION_BY SPLITS SPLIT_TIES";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// In single quotes, of which the closing one may be missing.
    Text,
    /// In double quotes.
    Name,
    Comment,
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
}

/// Tokens that together are the whole text.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut spans = sql::spans(text).peekable();
    while let Some((offset, span)) = spans.next() {
        let end = spans.peek().map_or(text.len(), |(end, _)| *end);
        let kind = match &text.as_bytes()[offset..end] {
            [b'-', b'-', ..] | [b'/', b'*', ..] => Kind::Comment,
            _ if span != Span::Content => Kind::Other,
            [b'\'', ..] | [b'e' | b'E', b'\'', ..] | [b'$', ..] => Kind::Text,
            [b'"', ..] => Kind::Name,
            [b'0'..=b'9', ..] => Kind::Number,
            [byte, ..] if byte.is_ascii_punctuation() && *byte != b'_' => Kind::Other,
            _ => Kind::Word,
        };
        match tokens.last_mut() {
            // A doubled quote looks like the end of one token and the start of another.
            Some(last) if last.kind == kind && matches!(kind, Kind::Text | Kind::Name) => {
                last.text = &text[last.offset..end];
            }
            _ => tokens.push(Token { kind, text: &text[offset..end], offset }),
        }
    }
    tokens
}

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn highlight(text: &str, screen: Screen) -> String {
    let painted = tokens(text).into_iter().map(|token| match token.kind {
        Kind::Word if is_keyword(token.text) => screen.paint(Style::Keyword, token.text),
        Kind::Number => screen.paint(Style::Number, token.text),
        Kind::Text => screen.paint(Style::Text, token.text),
        Kind::Comment => screen.paint(Style::Faint, token.text),
        _ => token.text.into(),
    });
    painted.collect()
}

/// The name as SQL must spell it.
pub fn quote_name(name: &str) -> String {
    let is_word = matches!(tokens(name)[..], [Token { kind: Kind::Word, .. }]);
    let is_plain = is_word && name.chars().all(|c| c == '_' || c.is_alphanumeric()) && !is_keyword(name);
    if is_plain { name.into() } else { always_quote(name) }
}

pub fn always_quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_in_strings_and_comments_are_not_highlighted() {
        let shown = highlight("select é, 'it''s from' -- and", Screen { width: None, colour: true });
        assert_eq!(shown, "\x1b[1;34mselect\x1b[0m é, \x1b[32m'it''s from'\x1b[0m \x1b[2m-- and\x1b[0m");
    }

    #[test]
    fn only_names_that_need_quotes_get_them() {
        let names = ["città", "order", "a b", "2x", "a\"b", ""];
        assert_eq!(names.map(quote_name), ["città", "\"order\"", "\"a b\"", "\"2x\"", "\"a\"\"b\"", "\"\""]);
    }
}
