//! Regular expressions, compiled and searched for. A search takes time linear in the text.

mod backtrack;
mod syntax;

use std::ops::Range;

use backtrack::{Backtracker, GaveUp, Scratch, UNSET};
use regex::{Regex, RegexBuilder};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub ignores_case: bool,
    pub is_literal: bool,
    pub dot_matches_all: bool,
    /// Whether it must match the whole text.
    pub is_anchored: bool,
}

pub struct Pattern {
    pub text: String,
    automaton: Regex,
    group_count: usize,
    backtracker: Option<Backtracker>,
}

/// The groups of the last match.
#[derive(Default)]
pub struct Groups(Scratch);

impl Groups {
    /// `None` if the group took no part, or there is none of this number.
    pub fn get(&self, group: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.slots.as_chunks().0.get(group)?;
        (start != UNSET && end != UNSET).then_some(start..end)
    }
}

impl Pattern {
    pub fn new(text: &str, options: Options) -> Result<Self> {
        let mut source = if options.is_literal { regex::escape(text) } else { syntax::translate(text) };
        let refusal = |error: &dyn std::fmt::Display| {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::invalid(format!("'{}' is not a regular expression: {reason}", text.replace('\'', "''")))
        };
        let mut parser = regex_syntax::ParserBuilder::new();
        parser.case_insensitive(options.ignores_case).dot_matches_new_line(options.dot_matches_all);
        let parse = |source: &str| parser.build().parse(source).map_err(|error| refusal(&error));
        // It is checked alone first, since `a)(b` would be valid inside a group.
        let mut hir = parse(&source)?;
        if options.is_anchored {
            source = format!(r"\A(?:{source})\z");
            hir = parse(&source)?;
        }
        let mut builder = RegexBuilder::new(&source);
        builder.case_insensitive(options.ignores_case).dot_matches_new_line(options.dot_matches_all);
        let automaton = builder.build().map_err(|error| refusal(&error))?;
        Ok(Self {
            group_count: automaton.captures_len(),
            text: text.into(),
            automaton,
            backtracker: Backtracker::new(&hir),
        })
    }

    /// With the whole match, which is group 0.
    pub fn group_count(&self) -> usize {
        self.group_count
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.automaton.is_match(text)
    }

    /// The first match at or after `start`. Only with `needs_groups` is `groups` sure to have more than group 0.
    #[inline]
    pub fn search(&self, text: &str, start: usize, groups: &mut Groups, needs_groups: bool) -> Option<Range<usize>> {
        groups.0.slots.resize(2 * self.group_count, UNSET);
        let backtracker = self.backtracker.as_ref().filter(|backtracker| needs_groups || backtracker.has_known_start());
        let is_found = match backtracker.map(|backtracker| backtracker.search(text, start, &mut groups.0)) {
            Some(Ok(is_found)) => is_found,
            Some(Err(GaveUp)) | None => self.run_automaton(text, start, &mut groups.0.slots, needs_groups).is_some(),
        };
        groups.get(0).filter(|_| is_found)
    }

    fn run_automaton(&self, text: &str, start: usize, slots: &mut [usize], needs_groups: bool) -> Option<()> {
        let slots = slots.as_chunks_mut().0;
        if !needs_groups {
            return self.automaton.find_at(text, start).map(|found| slots[0] = [found.start(), found.end()]);
        }
        let mut places = self.automaton.capture_locations();
        self.automaton.captures_read_at(&mut places, text, start)?;
        slots.iter_mut().zip(0..).for_each(|(slot, group)| *slot = places.get(group).map_or([UNSET; 2], Into::into));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pattern() -> impl Strategy<Value = String> {
        let count = || "(\\*|\\+|\\?|\\{2\\}|\\{1,2\\}|\\{2,\\})\\??|||";
        let atom = (r"a|b|ab|é|/|\.|\[\^/\]|\[ab\]|\\w", count()).prop_map(|(atom, count)| atom + &count);
        prop_oneof![8 => atom, 1 => r"\^|\$|\\b"].prop_recursive(3, 12, 4, move |inner| {
            let parts = prop::collection::vec(inner, 1..4);
            (parts, r"\|||", count()).prop_map(|(parts, joint, count)| format!("({}){count}", parts.join(&joint)))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_backtracker_finds_the_groups_that_the_regex_crate_does(
            parts in prop::collection::vec(pattern(), 1..4),
            texts in prop::collection::vec("[aabAÉ/é\n]{0,9}", 12),
            (ignores_case, dot_matches_all) in (prop::bool::weighted(0.2), prop::bool::weighted(0.2)),
        ) {
            let pattern = Pattern::new(&parts.concat(), Options { ignores_case, dot_matches_all, ..Options::default() })?;
            for (text, start) in texts.iter().flat_map(|text| [(text, 0), (text, text.ceil_char_boundary(2))]) {
                let mut groups = Groups::default();
                let found = pattern.search(text, start, &mut groups, true);
                let found = found.map(|_| Vec::from_iter((0..pattern.group_count()).map(|group| groups.get(group))));
                let expected = pattern.automaton.captures_at(text, start);
                let expected = expected.map(|groups| Vec::from_iter(groups.iter().map(|group| Some(group?.range()))));
                prop_assert_eq!(found, expected, "{} in {:?} from {}", pattern.text, text, start);
                let whole = pattern.automaton.find_at(text, start).map(|found| found.range());
                prop_assert_eq!(pattern.search(text, start, &mut groups, false), whole, "{} in {:?}", pattern.text, text);
            }
        }
    }

    #[test]
    fn a_pattern_that_backtracks_without_end_is_left_to_the_automaton() {
        let pattern = Pattern::new("(a+a+)+b", Options::default()).unwrap();
        assert_eq!(pattern.search(&"a".repeat(5000), 0, &mut Groups::default(), true), None);
        assert_eq!(pattern.search(&("a".repeat(50) + "-aab"), 0, &mut Groups::default(), true), Some(51..54));
    }
}
