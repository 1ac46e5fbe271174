//! The files of one reducer in one partition: one, or under `FILE_SIZE_BYTES`, several.

use std::sync::Arc;

use super::part::PartWriter;
use super::protocol::{KeyRange, PendingWrite};
use crate::dataset::committer::StagedFiles;
use crate::dataset::manifest::{KeyValue, Part};
use crate::dataset::names::{FileNames, FileNumber};
use crate::error::Result;
use crate::format::writer::{Block, FileFormat};
use crate::storage::output::write_error;

/// What all of a job's series have in common.
pub struct FileMaker {
    pub files: Arc<dyn StagedFiles>,
    pub format: Arc<dyn FileFormat>,
    pub names: FileNames,
    /// What errors call the folder.
    pub folder: String,
    pub is_map_only: bool,
    pub reducers: usize,
    /// No file grows past this size, unless its first block does.
    pub file_bytes: u64,
}

#[derive(Clone, PartialEq)]
pub struct SeriesId {
    /// The folders of `PARTITION_BY`, each with its `/`.
    pub partition: Arc<str>,
    pub reducer: usize,
}

/// Only its last file is open.
pub struct Series {
    pub id: SeriesId,
    closed: Vec<Part>,
    open: OpenPart,
}

struct OpenPart {
    writer: PartWriter,
    part: Part,
    keys: KeyRange,
}

impl Series {
    /// Creates its first file.
    pub fn new(id: SeriesId, maker: &FileMaker) -> Result<Self> {
        Ok(Self { open: OpenPart::create(&id, 0, maker)?, id, closed: Vec::new() })
    }

    /// `keys` are those of the block's rows, if they are noted.
    pub fn append(&mut self, block: Block, keys: KeyRange, maker: &FileMaker) -> Result<Option<PendingWrite>> {
        if self.open.part.rows > 0 && self.open.writer.bytes() + block.bytes() > maker.file_bytes {
            let next = OpenPart::create(&self.id, self.closed.len() + 1, maker)?;
            self.closed.push(std::mem::replace(&mut self.open, next).close()?);
        }
        let OpenPart { writer, part, keys: so_far } = &mut self.open;
        if part.rows == 0 {
            so_far.first = keys.first;
        }
        so_far.last = keys.last;
        part.rows += block.rows as u64;
        writer.append(block)
    }

    pub fn close(mut self) -> Result<Vec<Part>> {
        self.closed.push(self.open.close()?);
        Ok(self.closed)
    }
}

impl OpenPart {
    fn create(id: &SeriesId, file: usize, maker: &FileMaker) -> Result<Self> {
        let number = FileNumber { is_map_only: maker.is_map_only, reducer: id.reducer, reducers: maker.reducers, file };
        let path = format!("{}{}", id.partition, maker.names.name(number));
        let name = format!("'{}/{path}'", maker.folder);
        let outlet = maker.files.create(&path).map_err(|cause| write_error(&name, &cause))?;
        let writer = PartWriter::new(maker.format.clone(), outlet, &name)?;
        Ok(Self { writer, part: Part { path, reducer: id.reducer, ..Part::default() }, keys: KeyRange::default() })
    }

    fn close(mut self) -> Result<Part> {
        self.part.bytes = self.writer.finish()?;
        set_keys(&mut self.part, &self.keys);
        Ok(self.part)
    }
}

pub fn set_keys(part: &mut Part, keys: &KeyRange) {
    [part.first_key, part.last_key] = [&keys.first, &keys.last].map(|key| key.iter().map(KeyValue::new).collect());
    part.keys_are_cut = KeyRange::may_be_cut(&keys.first) || KeyRange::may_be_cut(&keys.last);
}
