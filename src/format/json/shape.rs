//! The narrowest shape that holds every JSON value seen so far.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::data::json::parts::{items, members, unquote};
use crate::format::text::cells::{Formats, Guess};

/// Values that nest deeper, and objects with more keys, stay JSON.
pub const MOST_DEPTH: usize = 16;
const MOST_FIELDS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    #[default]
    Unknown,
    Boolean,
    Number(Guess),
    /// Strings, which may all be dates.
    Text(Guess),
    List(Box<Shape>),
    Object(Members),
    Mixed,
    /// Any value, since it lies deeper than types are to go.
    Untyped,
}

/// Keys in the order in which they first appear.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Members {
    pub list: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

impl Members {
    pub fn get(&mut self, key: &str) -> &mut Shape {
        let at = self.positions.get(key).copied().unwrap_or_else(|| {
            self.positions.insert(key.into(), self.list.len());
            self.list.push((key.into(), Shape::Unknown));
            self.list.len() - 1
        });
        &mut self.list[at].1
    }
}

impl Shape {
    /// What a user may not expect of the values. It follows the column's name.
    pub fn doubt(&self) -> Option<&'static str> {
        match self {
            Self::Number(guess) | Self::Text(guess) => guess.doubt(),
            _ => None,
        }
    }

    /// Leaves types only to this many levels.
    pub fn cut(&mut self, levels: usize) {
        match self {
            _ if levels == 0 => *self = Self::Untyped,
            Self::List(item) => item.cut(levels - 1),
            Self::Object(members) => members.list.iter_mut().for_each(|(_, member)| member.cut(levels - 1)),
            _ => {}
        }
    }

    /// Takes valid JSON.
    pub fn add(&mut self, value: &str, formats: &Formats, depth: usize) {
        let first = value.bytes().next().unwrap_or(b'n');
        if *self == Self::Unknown {
            *self = match first {
                b'n' => Self::Unknown,
                b't' | b'f' => Self::Boolean,
                b'"' => Self::Text(Guess::dates(formats)),
                b'[' | b'{' if depth >= MOST_DEPTH => Self::Mixed,
                b'[' => Self::List(Box::default()),
                b'{' => Self::Object(Members::default()),
                _ => Self::Number(Guess::new(formats, false)),
            };
        }
        let fits = match (&mut *self, first) {
            (_, b'n') | (Self::Untyped, _) | (Self::Boolean, b't' | b'f') => true,
            (Self::Number(guess), b'-' | b'0'..=b'9' | b'N' | b'I') => {
                guess.add(value.as_bytes(), formats);
                // In JSON, `1E5` cannot be a code.
                if value.contains(['e', 'E']) {
                    guess.add(b"0.5", formats);
                }
                true
            }
            (Self::Text(guess), b'"') => {
                if !guess.is_text()
                    && let Some(text) = formats.value(unquote(value).unwrap_or_default().as_bytes())
                {
                    guess.add(text, formats);
                }
                true
            }
            (Self::List(shape), b'[') => items(value, &mut |item| shape.add(item, formats, depth + 1)).is_ok(),
            (Self::Object(fields), b'{') => {
                let mut add = |key, value| fields.get(&unquote(key).unwrap_or_default()).add(value, formats, depth + 1);
                members(value, &mut add).is_ok() && fields.list.len() <= MOST_FIELDS
            }
            _ => false,
        };
        if !fits {
            *self = Self::Mixed;
        }
    }
}
