//! As much of Thrift's compact protocol as page headers and our own footers need.

use super::encoding::varint;

pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
pub const STRUCT: u8 = 12;

/// Writes one struct's fields, which must come in rising order of id and at most 15 apart.
pub struct Fields<'a> {
    out: &'a mut Vec<u8>,
    last: u8,
}

pub fn write_struct(out: &mut Vec<u8>, fields: impl FnOnce(&mut Fields)) {
    fields(&mut Fields { out, last: 0 });
    out.push(0);
}

pub fn write_binary(bytes: &[u8], out: &mut Vec<u8>) {
    varint::write(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

impl Fields<'_> {
    fn begin(&mut self, id: u8, kind: u8) -> &mut Vec<u8> {
        debug_assert!((1..=15).contains(&(id - self.last)));
        self.out.push((id - self.last) << 4 | kind);
        self.last = id;
        self.out
    }

    pub fn boolean(&mut self, id: u8, truth: bool) {
        self.begin(id, if truth { TRUE } else { FALSE });
    }

    pub fn byte(&mut self, id: u8, byte: u8) {
        self.begin(id, BYTE).push(byte);
    }

    pub fn i32(&mut self, id: u8, number: i32) {
        varint::write_signed(number.into(), self.begin(id, I32));
    }

    /// A count or an offset, as an `i64`.
    pub fn size(&mut self, id: u8, number: usize) {
        varint::write_signed(number as i64, self.begin(id, I64));
    }

    /// An `i64` that is not known yet. Returns where in the output its varint belongs.
    pub fn gap(&mut self, id: u8) -> usize {
        self.begin(id, I64).len()
    }

    pub fn binary(&mut self, id: u8, bytes: &[u8]) {
        write_binary(bytes, self.begin(id, BINARY));
    }

    pub fn nested(&mut self, id: u8, fields: impl FnOnce(&mut Fields)) {
        write_struct(self.begin(id, STRUCT), fields);
    }

    /// Begins a list. The caller appends its `count` items.
    pub fn list(&mut self, id: u8, kind: u8, count: usize) -> &mut Vec<u8> {
        let out = self.begin(id, LIST);
        out.push((count.min(15) as u8) << 4 | kind);
        if count >= 15 {
            varint::write(count as u64, out);
        }
        out
    }
}

/// Calls `visit` with each integer and boolean of the struct at the start of `bytes`, and with the
/// ids of the fields that lead to it. Returns the struct's length, unless it is cut short or damaged.
pub fn read_numbers(bytes: &[u8], visit: &mut dyn FnMut(&[i64], i64)) -> Option<usize> {
    let mut walk = Walk { bytes, at: 0, path: Vec::new(), visit, visit_list: &mut |_, _| {} };
    walk.value(STRUCT)?;
    Some(walk.at)
}

/// Gives each list at `path`, where 0 stands for a list's item, an id that no reader knows.
pub fn hide_lists(bytes: &mut [u8], path: &[i64]) {
    let mut headers = Vec::new();
    let visit_list = &mut |found: &[i64], at: usize| headers.extend((found == path).then(|| at - 1));
    Walk { bytes, at: 0, path: Vec::new(), visit: &mut |_, _| {}, visit_list }.value(STRUCT);
    headers.into_iter().for_each(|at| bytes[at] |= 0xf0);
}

struct Walk<'a> {
    bytes: &'a [u8],
    at: usize,
    path: Vec<i64>,
    visit: &'a mut dyn FnMut(&[i64], i64),
    /// Is told where each list begins.
    visit_list: &'a mut dyn FnMut(&[i64], usize),
}

impl Walk<'_> {
    const MOST_DEPTH: usize = 16;

    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    fn skip(&mut self, length: u64) -> Option<()> {
        (length <= (self.bytes.len() - self.at) as u64).then(|| self.at += length as usize)
    }

    fn inside(&mut self, id: i64, kind: u8) -> Option<()> {
        self.path.push(id);
        (self.path.len() < Self::MOST_DEPTH).then(|| self.value(kind))??;
        self.path.pop().map(drop)
    }

    fn value(&mut self, kind: u8) -> Option<()> {
        match kind {
            TRUE | FALSE => (self.visit)(&self.path, i64::from(kind == TRUE)),
            BYTE => self.skip(1)?,
            I16 | I32 | I64 => (self.visit)(&self.path, varint::read_signed(self.bytes, &mut self.at)?),
            DOUBLE => self.skip(8)?,
            BINARY => varint::read(self.bytes, &mut self.at).and_then(|length| self.skip(length))?,
            LIST | SET => {
                (self.visit_list)(&self.path, self.at);
                let header = self.byte()?;
                let count =
                    if header >> 4 == 15 { varint::read(self.bytes, &mut self.at)? } else { (header >> 4).into() };
                // In a list, a boolean takes a byte.
                (0..count).try_for_each(|_| self.inside(0, (header & 15).max(BYTE)))?;
            }
            STRUCT => {
                let mut id = 0i64;
                while let header @ 1.. = self.byte()? {
                    id = match header >> 4 {
                        0 => varint::read_signed(self.bytes, &mut self.at)?,
                        step => id.checked_add(step.into())?,
                    };
                    self.inside(id, header & 15)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}
