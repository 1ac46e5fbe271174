//! One dictionary for a column throughout a shuffle, so that text of few distinct values travels
//! as small codes and reaches the reducers still coded. It holds at most [`MOST_BYTES`] of text.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, StringViewArray};

use crate::context::lock;
use crate::memory::KIB;

const MOST_ENTRIES: usize = 4096;
const MOST_BYTES: usize = 128 * KIB;

#[derive(Debug, Default)]
pub struct Dictionary(Mutex<Entries>);

#[derive(Debug, Default)]
struct Entries {
    codes: HashMap<Box<str>, i32, foldhash::fast::RandomState>,
    bytes: usize,
    full: bool,
    /// The entries as a column, if none has been added since it was made.
    column: Option<ArrayRef>,
}

impl Dictionary {
    /// This dictionary's code for each of `texts`, or `None` if they do not all fit.
    pub fn translate(&self, texts: &StringViewArray) -> Option<Vec<i32>> {
        if texts.len() > MOST_ENTRIES {
            return None;
        }
        let entries = &mut *lock(&self.0);
        if entries.full {
            return None;
        }
        let codes = (0..texts.len()).map(|at| texts.value(at)).map(|text| {
            if let Some(&code) = entries.codes.get(text) {
                return Some(code);
            }
            entries.bytes += text.len();
            entries.full = entries.codes.len() == MOST_ENTRIES || entries.bytes > MOST_BYTES;
            (!entries.full).then(|| {
                let code = entries.codes.len() as i32;
                entries.codes.insert(text.into(), code);
                entries.column = None;
                code
            })
        });
        codes.collect()
    }

    /// The texts, by code.
    pub fn column(&self) -> ArrayRef {
        let Entries { codes, column, .. } = &mut *lock(&self.0);
        let by_code = || {
            let mut texts = vec![""; codes.len()];
            codes.iter().for_each(|(text, &code)| texts[code as usize] = text);
            Arc::new(StringViewArray::from_iter_values(texts)) as ArrayRef
        };
        column.get_or_insert_with(by_code).clone()
    }
}
