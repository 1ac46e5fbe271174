//! Lists, structs and maps, taken apart one level at a time.

/// The text of one item, with its quotes and escapes removed. `None` is NULL.
pub type Item = Option<String>;

/// The items of `[a, b]` or `(a, b)`.
pub fn items(text: &str, open: char, close: char) -> Option<Vec<Item>> {
    Some(parts(text, open, close)?.into_iter().map(unquote).collect())
}

/// The pairs of `{a: b}` or `{a=b}`, whose `separator` is given.
pub fn entries(text: &str, separator: char) -> Option<Vec<(String, Item)>> {
    let entry = |part: &str| {
        let at = *outermost(part, separator)?.first()?;
        Some((unquote(&part[..at])?, unquote(&part[at + 1..])))
    };
    parts(text, '{', '}')?.into_iter().map(entry).collect()
}

fn parts(text: &str, open: char, close: char) -> Option<Vec<&str>> {
    let inside = text.trim().strip_prefix(open)?.strip_suffix(close)?;
    if inside.trim().is_empty() {
        return Some(Vec::new());
    }
    let mut start = 0;
    let ends = outermost(inside, ',')?.into_iter().chain([inside.len()]);
    Some(ends.map(|end| &inside[std::mem::replace(&mut start, end + 1)..end]).collect())
}

/// Where `wanted` occurs outside quotes and brackets, if those are balanced.
fn outermost(text: &str, wanted: char) -> Option<Vec<usize>> {
    let (mut found, mut depth, mut quote, mut chars) = (Vec::new(), 0usize, None, text.char_indices());
    while let Some((at, next)) = chars.next() {
        match (next, quote) {
            ('\\', Some(_)) => drop(chars.next()),
            (_, Some(open)) => quote = quote.filter(|_| next != open),
            ('"' | '\'', None) => quote = Some(next),
            ('[' | '{' | '(', None) => depth += 1,
            (']' | '}' | ')', None) => depth = depth.checked_sub(1)?,
            _ if next == wanted && depth == 0 => found.push(at),
            _ => {}
        }
    }
    (depth == 0 && quote.is_none()).then_some(found)
}

fn unquote(part: &str) -> Item {
    let part = part.trim();
    let Some(inside) = ['"', '\''].into_iter().find_map(|quote| part.strip_prefix(quote)?.strip_suffix(quote)) else {
        return (!part.eq_ignore_ascii_case("null")).then(|| part.into());
    };
    let mut chars = inside.chars();
    Some(
        std::iter::from_fn(|| chars.next().and_then(|next| if next == '\\' { chars.next() } else { Some(next) }))
            .collect(),
    )
}
