//! RE2's syntax, which DuckDB's patterns have.

/// RE2's syntax as the `regex` crate's. In RE2 `\d \s \w \b` know only ASCII, classes do not nest,
/// and a brace that starts no count is a character.
pub fn translate(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    // Inside a class, where its items start in `out`.
    let mut class = None;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match (next, class) {
            ('\\', _) => rest = translate_escape(rest, &mut out),
            ('[', None) => {
                out.push_str(if rest.starts_with('^') { "[^" } else { "[" });
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class = Some(out.len());
            }
            ('[', Some(_)) if let Some((name, after)) = rest.split_once(":]").filter(|_| rest.starts_with(':')) => {
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('{', None) if !starts_with_count(rest) => out.push_str(r"\{"),
            _ => out.push(next),
        }
    }
    out
}

/// Translates what follows a backslash, and gives the rest.
fn translate_escape<'a>(pattern: &'a str, out: &mut String) -> &'a str {
    let mut chars = pattern.chars();
    match chars.next() {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('B') => out.push_str(r"(?-u:\B)"),
        Some(plain @ ('<' | '>')) => out.push(plain),
        Some('Q') => {
            let (quoted, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
            out.push_str(&regex::escape(quoted));
            return rest;
        }
        Some('p' | 'P' | 'x') if let Some(end) = pattern.find('}').filter(|_| chars.as_str().starts_with('{')) => {
            out.extend(["\\", &pattern[..=end]]);
            return &pattern[end + 1..];
        }
        other => out.extend(['\\'].into_iter().chain(other)),
    }
    chars.as_str()
}

fn starts_with_count(rest: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let bounds = rest.split_once('}').map(|(count, _)| count.split_once(',').unwrap_or((count, "")));
    bounds.is_some_and(|(least, most)| !least.is_empty() && digits(least) && digits(most))
}
