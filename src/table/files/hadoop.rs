//! Recognizes the text that Hadoop's and Hive's jobs write, which has no header and no quotes.

use crate::error::Result;
use crate::format::opening::{Opening, is_job_part};
use crate::format::text::blocks::{TextFile, next_line};
use crate::memory::KIB;
use crate::storage::Input;

/// What splits the fields, if the inputs are such text: Hive's byte 1, or a tab.
pub fn delimiter(inputs: &[Input], opening: &Opening) -> Result<Option<&'static str>> {
    if !inputs.iter().all(|input| is_job_part(input.name())) {
        return Ok(None);
    }
    for input in inputs {
        let (head, _) = TextFile::new(input, opening)?.head(64 * KIB, opening.context)?;
        let line = &head[..next_line(&head, 0).map_or(head.len(), |(end, _)| end)];
        if !head.is_empty() {
            return Ok(["\x01", "\t"].into_iter().find(|delimiter| line.contains(&delimiter.as_bytes()[0])));
        }
    }
    Ok(None)
}
