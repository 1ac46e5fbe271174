//! The least and the greatest value of a page or a chunk. Byte arrays are cut to a length that suits a footer.

const MOST_BYTES: usize = 128;

#[derive(Clone)]
pub struct Bound {
    pub bytes: Vec<u8>,
    pub is_exact: bool,
}

impl Bound {
    pub fn exact(bytes: Vec<u8>) -> Self {
        Self { bytes, is_exact: true }
    }
}

/// Holds one byte more than it may write, to know whether a value was cut.
#[derive(Default, Clone)]
pub struct TextBounds(Option<[Vec<u8>; 2]>);

impl TextBounds {
    pub fn add(&mut self, value: &[u8]) {
        let value = &value[..value.len().min(MOST_BYTES + 1)];
        let [least, greatest] = self.0.get_or_insert_with(|| [value.to_vec(), value.to_vec()]);
        if value < &least[..] {
            value.clone_into(least);
        } else if value > &greatest[..] {
            value.clone_into(greatest);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().flatten().for_each(|value| self.add(value));
    }

    /// The bounds of text are valid UTF-8, even when cut.
    pub fn take(&mut self, is_text: bool) -> Option<[Bound; 2]> {
        let [least, greatest] = self.0.take()?.map(|mut bytes| {
            let is_exact = bytes.len() <= MOST_BYTES;
            bytes.truncate(MOST_BYTES);
            if is_text && let Err(cut) = str::from_utf8(&bytes) {
                bytes.truncate(cut.valid_up_to());
            }
            Bound { bytes, is_exact }
        });
        if greatest.is_exact {
            return Some([least, greatest]);
        }
        Some([least, Bound { bytes: successor(greatest.bytes, is_text)?, is_exact: false }])
    }
}

/// Something short that is greater than all that begins with `prefix`.
fn successor(mut prefix: Vec<u8>, is_text: bool) -> Option<Vec<u8>> {
    if !is_text {
        prefix.truncate(prefix.iter().rposition(|&byte| byte < u8::MAX)? + 1);
        *prefix.last_mut()? += 1;
        return Some(prefix);
    }
    let mut text = String::from_utf8(prefix).ok()?;
    let next = std::iter::from_fn(|| text.pop()).find_map(|last| (last..=char::MAX).nth(1))?;
    text.push(next);
    Some(text.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(value: &[u8], is_text: bool) -> Option<[Vec<u8>; 2]> {
        let mut bounds = TextBounds::default();
        bounds.add(value);
        bounds.take(is_text).map(|both| both.map(|bound| bound.bytes))
    }

    #[test]
    fn long_values_lie_within_short_bounds() {
        for piece in ["a", "é", "€", "\u{d7ff}", "z\u{10ffff}"] {
            let text = piece.repeat(200);
            let [least, greatest] =
                bounds(text.as_bytes(), true).unwrap().map(|bytes| String::from_utf8(bytes).unwrap());
            assert!(least < text && text < greatest && greatest.len() <= MOST_BYTES + 1, "{piece}");
        }
        assert_eq!(bounds(&[&[7][..], &[0xff; 200]].concat(), false).unwrap()[1], [8]);
        assert_eq!(bounds(&[0xff; 200], false), None);
    }
}
