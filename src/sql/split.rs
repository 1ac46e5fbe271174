//! Cuts a script into statements without parsing it, so that a mistake stops no earlier statement.

use memchr::{memchr, memmem};

/// One statement of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece<'a> {
    /// From its first word to just before its `;`.
    pub text: &'a str,
    /// Where `text` starts in the script, in bytes.
    pub offset: usize,
}

/// The script's statements, without the empty ones. The last needs no `;`.
pub fn split(script: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut spans = spans(script);
    std::iter::from_fn(move || {
        let (offset, _) = spans.find(|(_, span)| *span == Span::Content)?;
        let end = spans.find(|(_, span)| *span == Span::End).map_or(script.len(), |(at, _)| at);
        Some(Piece { text: script[offset..end].trim_end(), offset })
    })
}

/// Whether `text` leaves no statement, string or comment open.
pub fn is_complete(text: &str) -> bool {
    spans(text).filter(|(_, span)| *span != Span::Blank).last().is_none_or(|(_, span)| span == Span::End)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// White space, or a comment that is closed.
    Blank,
    Content,
    End,
}

/// Where each stretch of the script starts, and what it is.
pub fn spans(script: &str) -> impl Iterator<Item = (usize, Span)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &script.as_bytes()[at..];
        let (length, span) = match rest {
            [] => return None,
            [b';', ..] => (Some(1), Span::End),
            [b'-', b'-', ..] => (memchr(b'\n', rest), Span::Blank),
            [b'/', b'*', ..] => comment(rest).map_or((None, Span::Content), |length| (Some(length), Span::Blank)),
            [quote @ (b'\'' | b'"' | b'`'), tail @ ..] => (memchr(*quote, tail).map(|end| end + 2), Span::Content),
            [b'e' | b'E', b'\'', ..] => (escaped_string(rest), Span::Content),
            [b'$', ..] => (dollar_string(rest), Span::Content),
            [byte, ..] if byte.is_ascii_whitespace() => (Some(1), Span::Blank),
            [byte, ..] if in_word(*byte) => (rest.iter().position(|&b| !in_word(b) && b != b'$'), Span::Content),
            _ => (Some(1), Span::Content),
        };
        let start = at;
        at += length.unwrap_or(rest.len());
        Some((start, span))
    })
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of the comment that `text` starts with. Comments nest.
fn comment(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The length of the `E'…'` that `text` starts with.
fn escaped_string(text: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        match text.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

/// The length of the `$tag$…$tag$` or `$parameter` that `text` starts with.
fn dollar_string(text: &[u8]) -> Option<usize> {
    let tag_end = 1 + text[1..].iter().position(|&byte| !in_word(byte))?;
    if text[tag_end] != b'$' {
        return Some(tag_end);
    }
    let (tag, body) = text.split_at(tag_end + 1);
    memmem::find(body, tag).map(|end| end + 2 * tag.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(script: &str) -> Vec<&str> {
        split(script).map(|piece| piece.text).collect()
    }

    #[test]
    fn semicolons_in_strings_and_comments_do_not_split() {
        let statements =
            ["a ';''' \";\"", "b /* ; /* ; */ ; */ c", "E'\\';' like'\\'", "$$;$$ $é$;$$;$é$ $p", "a$b$", "d -- ;\n e"];
        assert_eq!(texts(&statements.join(";")), statements);
    }

    #[test]
    fn empty_statements_are_dropped() {
        assert_eq!(split(";; -- é\n /* x */ a ;\n;-- z").collect::<Vec<_>>(), [Piece { text: "a", offset: 18 }]);
    }

    #[test]
    fn an_open_string_or_comment_runs_to_the_end() {
        assert_eq!(texts("a; 'b; c"), ["a", "'b; c"]);
        assert_eq!(texts("a; /* b; c"), ["a", "/* b; c"]);
        assert_eq!(texts("e'\\"), ["e'\\"]);
    }

    #[test]
    fn text_is_complete_after_a_semicolon() {
        assert!(["", "-- x", "a;", "a; -- x", "a; /* x */\n"].into_iter().all(is_complete));
        assert!(!["a", "a; b", "';", "a; /* ;", "a -- ;", "$$;"].into_iter().any(is_complete));
    }
}
