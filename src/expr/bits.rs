//! Loops that give a bit for each row.

use arrow::buffer::BooleanBuffer;

use crate::data::cpu::pack_flags;

/// Whether `holds` for each pair. Either side may be a constant of one row.
pub fn pairs<T: Copy>(left: &[T], right: &[T], holds: impl Fn(T, T) -> bool) -> BooleanBuffer {
    match (left, right) {
        (_, &[b]) => bits(left.len(), |start, flags| set(flags, left[start..].iter().map(|&a| holds(a, b)))),
        (&[a], _) => bits(right.len(), |start, flags| set(flags, right[start..].iter().map(|&b| holds(a, b)))),
        _ => bits(left.len(), |start, flags| {
            set(flags, left[start..].iter().zip(&right[start..]).map(|(&a, &b)| holds(a, b)));
        }),
    }
}

#[inline(always)]
fn set(flags: &mut [u8], answers: impl Iterator<Item = bool>) {
    flags.iter_mut().zip(answers).for_each(|(flag, answer)| *flag = answer.into());
}

/// A bit for each row. `fill` gives a byte for each row from a start on: unlike a loop that
/// shifts in one bit at a time, that vectorizes.
fn bits(rows: usize, fill: impl Fn(usize, &mut [u8])) -> BooleanBuffer {
    let (mut words, mut flags) = (Vec::with_capacity(rows.div_ceil(64)), [0; 512]);
    for start in (0..rows).step_by(flags.len()) {
        fill(start, &mut flags);
        words.extend(
            flags.as_chunks().0.iter().take((rows - start).div_ceil(64)).map(|block| pack_flags(block).to_le()),
        );
    }
    BooleanBuffer::new(words.into(), 0, rows)
}

/// The bits of `table` at `positions`.
pub fn look_up_bits(table: &BooleanBuffer, positions: &[u32]) -> BooleanBuffer {
    let table: Vec<bool> = table.iter().collect();
    bits(positions.len(), |start, flags| set(flags, positions[start..].iter().map(|&at| table[at as usize])))
}
