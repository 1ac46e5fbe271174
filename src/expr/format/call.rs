//! Calls of functions and operators as text.

pub fn is_operator(name: &str, arguments: usize) -> bool {
    !name.starts_with(char::is_alphabetic) || arguments == 2 && matches!(name, "like" | "ilike")
}

/// A call of a function or an operator on arguments that are already text.
pub fn call(name: &str, args: &[String]) -> String {
    match args {
        [only] if is_operator(name, 1) && only.starts_with('-') => format!("{name}({only})"),
        [only] if is_operator(name, 1) => format!("{name}{only}"),
        _ if is_operator(name, args.len()) && args.len() > 1 => args.join(&format!(" {} ", name.to_uppercase())),
        _ => format!("{name}({})", args.join(", ")),
    }
}
