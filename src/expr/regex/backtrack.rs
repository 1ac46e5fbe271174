//! A backtracking matcher that takes a whole run of one character class in a step.
//!
//! An automaton notes groups one byte at a time, which is several times slower on the patterns that take
//! URLs and log lines apart. This gives up once it has spent a few steps on each byte of the text, so that
//! the caller's automaton keeps the time linear.

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

const STEPS_PER_BYTE: usize = 8;
/// A repetition is written out, so a large count makes a long program.
const MOST_OPS: usize = 256;
/// Bounds the memory of a search through a long text.
const MOST_RETRIES: usize = 4096;
/// The place of a group that took no part.
pub const UNSET: usize = usize::MAX;

pub struct Backtracker {
    ops: Vec<Op>,
    start: Start,
}

/// Where a match can start.
enum Start {
    Beginning,
    Literal(Box<Finder<'static>>),
    Byte(ByteSet),
    Anywhere,
}

enum Op {
    Literal(Box<[u8]>),
    Char(ByteSet),
    /// From `least` to `most` bytes, as many as can be. `next` is the byte that must follow, if one must.
    Run {
        set: ByteSet,
        least: usize,
        most: usize,
        next: Option<u8>,
    },
    Look(Look),
    Save(usize),
    /// Goes to the first, and if that fails, to the second.
    Split(usize, usize),
    Jump(usize),
}

/// A class that has either every character past ASCII or none.
#[derive(Clone)]
struct ByteSet {
    holds: Box<[bool; 256]>,
    /// The bytes that it lacks, if they are few enough to search for.
    lacks: Option<Vec<u8>>,
}

/// What to do when a path fails.
enum Retry {
    At {
        op: usize,
        at: usize,
    },
    /// A run that ended at `at` gives a character back, down to `least`.
    Shorter {
        op: usize,
        least: usize,
        at: usize,
    },
    Restore {
        slot: usize,
        old: usize,
    },
}

/// What searches reuse.
#[derive(Default)]
pub struct Scratch {
    /// The start and end of each group, after a match.
    pub slots: Vec<usize>,
    retries: Vec<Retry>,
}

pub struct GaveUp;

impl ByteSet {
    fn of(hir: &Hir) -> Option<Self> {
        let mut holds = Box::new([false; 256]);
        match hir.kind() {
            HirKind::Literal(literal) if let [byte] = *literal.0 => holds[usize::from(byte)] = true,
            HirKind::Class(Class::Unicode(class)) => {
                let count = |first: char, last: char| (first.max('\u{80}')..=last).count();
                let mut wide = 0;
                for range in class.iter() {
                    (range.start()..=range.end().min('\x7f')).for_each(|ascii| holds[ascii as usize] = true);
                    wide += count(range.start(), range.end());
                }
                holds[0x80..].fill((wide == 0 || wide == count('\0', char::MAX)).then_some(wide > 0)?);
            }
            _ => return None,
        }
        let lacks: Vec<_> = (0..=u8::MAX).filter(|&byte| !holds[usize::from(byte)]).collect();
        Some(Self { holds, lacks: (lacks.len() <= 3).then_some(lacks) })
    }

    #[inline]
    fn has(&self, byte: u8) -> bool {
        self.holds[usize::from(byte)]
    }

    /// How many of the first bytes it has.
    #[inline]
    fn span(&self, bytes: &[u8]) -> usize {
        match self.lacks.as_deref() {
            Some([]) => None,
            Some(&[a]) => memchr::memchr(a, bytes),
            Some(&[a, b]) => memchr::memchr2(a, b, bytes),
            Some(&[a, b, c]) => memchr::memchr3(a, b, c, bytes),
            _ => bytes.iter().position(|&byte| !self.has(byte)),
        }
        .unwrap_or(bytes.len())
    }
}

fn compile(hir: &Hir, ops: &mut Vec<Op>) -> Option<()> {
    match hir.kind() {
        _ if ops.len() > MOST_OPS => return None,
        HirKind::Empty => {}
        HirKind::Literal(literal) => ops.push(Op::Literal(literal.0.clone())),
        HirKind::Class(_) => ops.push(Op::Char(ByteSet::of(hir)?)),
        HirKind::Look(look @ (Look::Start | Look::End | Look::WordAscii)) => ops.push(Op::Look(*look)),
        HirKind::Look(_) => return None,
        HirKind::Repetition(repetition) => repeat(repetition, ops)?,
        HirKind::Capture(group) => {
            ops.push(Op::Save(2 * group.index as usize));
            compile(&group.sub, ops)?;
            ops.push(Op::Save(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| compile(part, ops))?,
        HirKind::Alternation(choices) => {
            let ((last, others), mut jumps) = (choices.split_last()?, Vec::new());
            for choice in others {
                let split = reserve(ops);
                compile(choice, ops)?;
                jumps.push(reserve(ops));
                ops[split] = Op::Split(split + 1, ops.len());
            }
            compile(last, ops)?;
            jumps.into_iter().for_each(|jump| ops[jump] = Op::Jump(ops.len()));
        }
    }
    Some(())
}

/// The place of an op whose target is not known yet.
fn reserve(ops: &mut Vec<Op>) -> usize {
    ops.push(Op::Jump(0));
    ops.len() - 1
}

fn repeat(&Repetition { min, max, greedy, ref sub }: &Repetition, ops: &mut Vec<Op>) -> Option<()> {
    let (least, most) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
    // A run counts bytes, and those are characters only in ASCII.
    if let Some(set) = ByteSet::of(sub).filter(|set| greedy && (!set.has(0x80) || least <= 1 && max.is_none())) {
        ops.push(Op::Run { set, least, most, next: None });
        return Some(());
    } else if most > 1 && sub.properties().minimum_len()? == 0 {
        // Engines differ on a repetition of nothing.
        return None;
    }
    (0..least).try_for_each(|_| compile(sub, ops))?;
    let mut splits = Vec::new();
    for _ in 0..if max.is_some() { most - least } else { 1 } {
        splits.push(reserve(ops));
        compile(sub, ops)?;
    }
    ops.extend(max.is_none().then(|| Op::Jump(splits[0])));
    for split in splits {
        ops[split] = if greedy { Op::Split(split + 1, ops.len()) } else { Op::Split(ops.len(), split + 1) };
    }
    Some(())
}

/// The first of these ops that does more than note a place.
fn first_test(ops: &[Op]) -> Option<&Op> {
    ops.iter().find(|op| !matches!(op, Op::Save(_)))
}

impl Backtracker {
    /// `None` if the pattern has something that this leaves to the automaton.
    pub fn new(hir: &Hir) -> Option<Self> {
        let mut ops = Vec::new();
        compile(hir, &mut ops)?;
        for at in 0..ops.len() {
            let byte =
                if let Some(Op::Literal(literal)) = first_test(&ops[at + 1..]) { Some(literal[0]) } else { None };
            if let Op::Run { next, .. } = &mut ops[at] {
                *next = byte;
            }
        }
        let start = match first_test(&ops) {
            Some(Op::Look(Look::Start)) => Start::Beginning,
            Some(Op::Literal(literal)) => Start::Literal(Finder::new(literal).into_owned().into()),
            Some(Op::Char(set) | Op::Run { set, least: 1.., .. }) => Start::Byte(set.clone()),
            _ => Start::Anywhere,
        };
        Some(Self { ops, start })
    }

    /// Whether it finds where to try without trying everywhere.
    pub fn has_known_start(&self) -> bool {
        !matches!(self.start, Start::Anywhere)
    }

    /// Whether there is a match at or after `from`. The scratch has a slot for each end of each group.
    pub fn search(&self, text: &str, from: usize, scratch: &mut Scratch) -> Result<bool, GaveUp> {
        // One allowance for each search would let many searches of one text take quadratic time, but only if
        // each read far past its match, as the automaton then does too.
        let (bytes, mut steps, mut start) =
            (text.as_bytes(), STEPS_PER_BYTE * (text.len() - from + self.ops.len()), from);
        scratch.slots.fill(UNSET);
        while let Some(rest) = bytes.get(start..) {
            let skipped = match &self.start {
                Start::Beginning => (start == 0).then_some(0),
                Start::Literal(finder) => finder.find(rest),
                Start::Byte(set) => rest.iter().position(|&byte| set.has(byte)),
                Start::Anywhere => Some(0),
            };
            let Some(skipped) = skipped else { break };
            start += skipped;
            if text.is_char_boundary(start)
                && let Some(end) = self.match_at(text, start, &mut steps, scratch)?
            {
                scratch.slots[..2].copy_from_slice(&[start, end]);
                return Ok(true);
            }
            start += 1;
        }
        Ok(false)
    }

    /// Where the match from `at` ends. If there is none, the slots are as they were.
    #[inline]
    fn match_at(
        &self,
        text: &str,
        mut at: usize,
        steps: &mut usize,
        scratch: &mut Scratch,
    ) -> Result<Option<usize>, GaveUp> {
        let (Scratch { slots, retries }, bytes, mut op) = (scratch, text.as_bytes(), 0);
        retries.clear();
        loop {
            let (Some(current), before) = (self.ops.get(op), at) else { return Ok(Some(at)) };
            op += 1;
            let goes_on = match current {
                Op::Literal(literal) => {
                    let is_next =
                        bytes.get(at) == literal.first() && (literal.len() == 1 || bytes[at..].starts_with(literal));
                    at += literal.len();
                    is_next
                }
                Op::Char(set) => {
                    at = text.ceil_char_boundary(at + 1);
                    bytes.get(before).is_some_and(|&byte| set.has(byte))
                }
                Op::Run { set, least, most, next } => {
                    at += set.span(&bytes[at..bytes.len().min(at.saturating_add(*most))]);
                    if at - before > *least && next.is_none_or(|next| set.has(next)) {
                        retries.push(Retry::Shorter { op, least: before + least, at });
                    }
                    at - before >= *least
                }
                Op::Look(Look::Start) => at == 0,
                Op::Look(Look::End) => at == bytes.len(),
                Op::Look(_) => {
                    let is_word =
                        |at: usize| bytes.get(at).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
                    is_word(at.wrapping_sub(1)) != is_word(at)
                }
                Op::Save(slot) => {
                    retries.push(Retry::Restore { slot: *slot, old: std::mem::replace(&mut slots[*slot], at) });
                    true
                }
                Op::Split(first, second) => {
                    retries.push(Retry::At { op: *second, at });
                    op = *first;
                    true
                }
                Op::Jump(target) => {
                    op = *target;
                    true
                }
            };
            *steps =
                steps.checked_sub(1 + (at - before) / 4).filter(|_| retries.len() <= MOST_RETRIES).ok_or(GaveUp)?;
            if !goes_on {
                let Some(resumed) = self.resume(text, slots, retries) else { return Ok(None) };
                (op, at) = resumed;
            }
        }
    }

    /// The op and the place of the latest choice that is still open.
    fn resume(&self, text: &str, slots: &mut [usize], retries: &mut Vec<Retry>) -> Option<(usize, usize)> {
        loop {
            match retries.pop()? {
                Retry::At { op, at } => return Some((op, at)),
                Retry::Restore { slot, old } => slots[slot] = old,
                Retry::Shorter { op, least, at } => {
                    let shorter = match self.ops[op - 1] {
                        Op::Run { next: Some(next), .. } => {
                            memchr::memrchr(next, &text.as_bytes()[least..at]).map(|found| least + found)
                        }
                        _ => Some(text.floor_char_boundary(at - 1)).filter(|&at| at >= least),
                    };
                    if let Some(at) = shorter {
                        retries.extend((at > least).then_some(Retry::Shorter { op, least, at }));
                        return Some((op, at));
                    }
                }
            }
        }
    }
}
