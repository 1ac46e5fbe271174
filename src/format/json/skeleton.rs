//! An object's text without its values. A program that writes many objects mostly writes one skeleton, so the next
//! object is read by comparing the text between its values, with no key to parse or to look up.

use crate::data::json::parts::{members, value_end};
use crate::data::json::window;

/// Objects inside one another are part of the skeleton to this depth. Any deeper is a value.
const MOST_DEPTH: usize = 4;

pub struct Skeleton(Vec<Step>);

/// Up to a window of text, and what follows it.
struct Step {
    text: u128,
    mask: u128,
    length: usize,
    then: Then,
}

#[derive(Clone, Copy)]
enum Then {
    Nothing,
    /// Any value, and the column that takes it.
    Value(Option<usize>),
    /// The start of an object that a column takes.
    Open,
    Close(usize),
}

struct Builder<'a> {
    object: &'a str,
    done: usize,
    steps: Vec<Step>,
}

impl Skeleton {
    /// That of a valid object. `column` says which column, if any, takes its first member, its second, and so on.
    pub fn of(object: &str, column: impl Fn(usize) -> Option<usize>) -> Self {
        let (mut builder, mut member) = (Builder { object, done: 0, steps: Vec::new() }, 0);
        let _ = members(object, &mut |_, value| {
            builder.value(value, column(member), 1);
            member += 1;
        });
        builder.text_to(object.len(), Then::Nothing);
        Self(builder.steps)
    }

    /// Whether the object has this skeleton, and so is valid. Even if not, `take` may have been given some values.
    #[inline(always)]
    pub fn read<'a>(&self, object: &'a str, mut take: impl FnMut(usize, &'a str)) -> Option<()> {
        let (mut at, mut opened) = (0, 0);
        for step in &self.0 {
            (window::load(object.as_bytes(), at) & step.mask == step.text).then_some(())?;
            at += step.length;
            match step.then {
                Then::Nothing => {}
                Then::Value(column) => {
                    let start = at;
                    at = value_end(object, start)?;
                    if let Some(column) = column {
                        take(column, object.get(start..at)?);
                    }
                }
                Then::Open => opened = at,
                Then::Close(column) => take(column, object.get(opened..at)?),
            }
        }
        (at == object.len()).then_some(())
    }
}

impl Builder<'_> {
    /// Takes a part of the object.
    fn value(&mut self, value: &str, column: Option<usize>, depth: usize) {
        let start = value.as_ptr().addr() - self.object.as_ptr().addr();
        if !value.starts_with('{') || depth == MOST_DEPTH {
            self.text_to(start, Then::Value(column));
            self.done += value.len();
            return;
        }
        column.inspect(|_| self.text_to(start, Then::Open));
        let _ = members(value, &mut |_, inner| self.value(inner, None, depth + 1));
        column.inspect(|&column| self.text_to(start + value.len(), Then::Close(column)));
    }

    fn text_to(&mut self, end: usize, then: Then) {
        loop {
            let length = window::BYTES.min(end - self.done);
            let mask = !u128::MAX.unbounded_shl(8 * length as u32);
            let text = window::load(self.object.as_bytes(), self.done) & mask;
            self.done += length;
            self.steps.push(Step { text, mask, length, then: if self.done == end { then } else { Then::Nothing } });
            if self.done == end {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const VALUE: &str = r#""([aé,}]|\\"|\\\\){0,20}"|-?[01]{1,18}(\.5?)?|null|\[1?,?\]|\{("k":(1|"}"|\{\}))?\}|"?"#;

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_skeleton_takes_what_parsing_would(values in prop::collection::vec(VALUE, 4), key in "b|a rather longer key", end in " ?\\}?") {
            let first = format!(r#"{{"a":{}, "{key}":{}}}"#, values[0], values[1]);
            let second = format!(r#"{{"a":{}, "{key}":{}{end}"#, values[2], values[3]);
            if members(&first, &mut |_, _| {}).is_ok() {
                let skeleton = Skeleton::of(&first, Some);
                prop_assert!(skeleton.read(&first, |_, _| ()).is_some());
                let (mut taken, mut parsed) = (Vec::new(), Vec::new());
                if skeleton.read(&second, |_, value| taken.push(value)).is_some() {
                    prop_assert!(members(&second, &mut |_, value| parsed.push(value)).is_ok());
                    prop_assert_eq!(taken, parsed);
                }
            }
        }
    }
}
