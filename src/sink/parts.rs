//! Turns rows into a folder's files: a [`Series`] for each reducer, and under `PARTITION_BY`, for each value.
//!
//! A series' rows come together. A task's first rows may continue a series of an earlier task, so they wait for
//! their turn. A series that begins within a task has no earlier rows, so the worker writes it at once, and hands it
//! on at the task's end. A few files for each worker are open at a time.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use super::description::Description;
use super::protocol::{Chunk, EmitChunk, Encoder, KeyRange, Layout};
use super::series::{self, FileMaker, Series, SeriesId};
use crate::context::{Context, lock};
use crate::data::{Batch, Scalar};
use crate::dataset::committer::{Committer, StagedFiles};
use crate::dataset::hive;
use crate::dataset::manifest::{Manifest, Part};
use crate::error::{Error, Result};
use crate::format::writer::{Block, BlockEncoder};
use crate::memory::MIB;

/// Under `FILE_SIZE_BYTES`, a file has at least this many blocks, so it ends no further than one short of the size.
const BLOCKS_PER_FILE: u64 = 6;

pub struct Parts {
    pub description: Description,
    context: Context,
    files: Arc<dyn StagedFiles>,
    begun: OnceLock<Begun>,
}

struct Begun {
    layout: Layout,
    maker: Arc<FileMaker>,
    /// The columns that hold the sort keys, if the encoders must note each file's first and last. The runtime
    /// knows them for each reducer, which is enough only if that has one file.
    key_columns: Vec<usize>,
    in_order: Arc<Mutex<InOrder>>,
}

/// The parts whose turn has come.
#[derive(Default)]
struct InOrder {
    closed: Vec<Part>,
    open: Option<Series>,
}

impl InOrder {
    fn close(&mut self) -> Result<()> {
        self.closed.extend(self.open.take().map(Series::close).transpose()?.into_iter().flatten());
        Ok(())
    }

    fn series(&mut self, id: SeriesId, maker: &FileMaker) -> Result<&mut Series> {
        if self.open.as_ref().is_some_and(|open| open.id != id) {
            self.close()?;
        }
        match &mut self.open {
            Some(open) => Ok(open),
            none => Ok(none.insert(Series::new(id, maker)?)),
        }
    }
}

impl Parts {
    pub fn new(description: Description, files: Arc<dyn StagedFiles>, context: &Context) -> Self {
        Self { description, context: context.clone(), files, begun: OnceLock::new() }
    }

    pub fn begin(&self, layout: &Layout) -> Result<()> {
        let Description { options, stored, names, .. } = &self.description;
        let varying =
            layout.sort_keys.iter().filter(|key| key.column.is_none_or(|at| !options.partition_by.contains(&at)));
        let stored_at = |column: usize| stored.iter().position(|&at| at == column);
        let sorted_by: Vec<_> = varying.map_while(|key| Some((stored_at(key.column?)?, key.order))).collect();
        let mut format = options.format.open(&self.description.stored_columns(), &sorted_by, &self.context)?;
        if let Some(bytes) = options.file_bytes {
            format.limit_blocks((bytes / BLOCKS_PER_FILE) as usize);
        }
        let key_columns: Option<Vec<_>> = layout.sort_keys.iter().map(|key| key.column).collect();
        let maker = Arc::new(FileMaker {
            files: self.files.clone(),
            format: format.into(),
            names: names.clone(),
            folder: options.path.trim_end_matches('/').into(),
            is_map_only: layout.partitioner == "none",
            reducers: layout.parts,
            file_bytes: options.file_bytes.unwrap_or(u64::MAX),
        });
        let key_columns = key_columns.filter(|_| !self.has_one_file_per_reducer()).unwrap_or_default();
        self.begun.get_or_init(|| Begun { layout: layout.clone(), maker, key_columns, in_order: Arc::default() });
        Ok(())
    }

    fn has_one_file_per_reducer(&self) -> bool {
        self.description.options.partition_by.is_empty() && self.description.options.file_bytes.is_none()
    }

    fn begun(&self) -> &Begun {
        self.begun.get().expect("the sink has begun")
    }

    pub fn encoder(&self) -> Box<dyn Encoder + '_> {
        let Begun { maker, in_order, .. } = self.begun();
        let route = Route { maker, in_order, own: InOrder::default(), keys: KeyRange::default(), held_rows: 0 };
        Box::new(FolderEncoder { sink: self, blocks: maker.format.encoder(), current: None, route })
    }

    /// Closes the last file, and describes those that have rows. `ranges` goes by reducer.
    pub fn finish(&self, ranges: &[KeyRange]) -> Result<Vec<Part>> {
        let mut in_order = std::mem::take(&mut *lock(&self.begun().in_order));
        in_order.close()?;
        for part in in_order.closed.iter_mut().filter(|_| self.has_one_file_per_reducer()) {
            ranges.get(part.reducer).into_iter().for_each(|range| series::set_keys(part, range));
        }
        Ok(in_order.closed)
    }

    /// Describes the job, after writing a file for each reducer that has none among `parts`.
    pub fn manifest(&self, mut parts: Vec<Part>, committer: &dyn Committer) -> Result<Manifest> {
        let (Begun { layout, maker, .. }, Description { options, columns, .. }) = (self.begun(), &self.description);
        let mut paths = HashSet::new();
        if let Some(twice) = parts.iter().find(|part| !paths.insert(&part.path)) {
            return Err(Error::internal(format!("'{}' was written twice", twice.path)));
        }
        if options.partition_by.is_empty() {
            let written: HashSet<_> = parts.iter().map(|part| part.reducer).collect();
            for reducer in (0..layout.parts).filter(|reducer| !written.contains(reducer)) {
                self.context.check_cancelled()?;
                parts.extend(Series::new(SeriesId { partition: "".into(), reducer }, maker)?.close()?);
            }
            parts.sort_by_key(|part| part.reducer);
        }
        for parts in parts.chunk_by_mut(|one, next| hive::folder_of(&one.path) == hive::folder_of(&next.path)) {
            let (partition, count) = (hive::folder_of(&parts[0].path).to_owned(), parts.len());
            if let Some(at) = hive::keys(&partition).position(|(_, value)| value.as_deref() == Some("")) {
                let name = &columns[options.partition_by[at]].name;
                self.context.notice(format!(
                    "the empty text in \"{name}\" gives a folder '{name}=', which Spark and Hive cannot read; nullif({name}, '') avoids it"
                ));
            }
            for (index, part) in parts.iter_mut().enumerate() {
                let path = maker.names.counted_name(index, count).map(|name| format!("{partition}{name}"));
                if let Some(path) = path.filter(|path| *path != part.path)
                    && committer.rename(&part.path, &path)?
                {
                    part.path = path;
                }
            }
        }
        self.description.manifest(layout, parts)
    }
}

struct FolderEncoder<'a> {
    sink: &'a Parts,
    blocks: Box<dyn BlockEncoder + 'a>,
    /// That of the rows since the last flush.
    current: Option<SeriesId>,
    route: Route<'a>,
}

/// Takes a worker's blocks to their series.
struct Route<'a> {
    maker: &'a Arc<FileMaker>,
    in_order: &'a Arc<Mutex<InOrder>>,
    /// The series that have begun within this task.
    own: InOrder,
    /// The keys and the count of the rows that the block encoder holds.
    keys: KeyRange,
    held_rows: usize,
}

impl Route<'_> {
    fn send(&mut self, id: &SeriesId, block: Block, keys: KeyRange, emit: &mut EmitChunk) -> Result<()> {
        if let Some(series) = &mut self.own.open {
            return series.append(block, keys, self.maker)?.map_or(Ok(()), |write| write());
        }
        let (bytes, id, maker, in_order) = (block.held_bytes(), id.clone(), self.maker.clone(), self.in_order.clone());
        emit(Chunk::reserving(bytes, move || lock(&in_order).series(id, &maker)?.append(block, keys, &maker)))
    }
}

impl FolderEncoder<'_> {
    /// Encodes rows of the current series. `key` gives the sort key of one of them.
    fn encode(
        &mut self,
        id: &SeriesId,
        rows: Batch,
        key: &dyn Fn(usize) -> Vec<Scalar>,
        emit: &mut EmitChunk,
    ) -> Result<()> {
        let (route, count) = (&mut self.route, rows.rows);
        if route.held_rows == 0 {
            route.keys.first = key(0);
        }
        route.held_rows += count;
        self.blocks.push(rows, &mut |block| {
            route.held_rows -= block.rows;
            let last = match count.checked_sub(route.held_rows + 1) {
                Some(row) => key(row),
                None => std::mem::take(&mut route.keys.last),
            };
            let next = if route.held_rows > 0 { key(count - route.held_rows) } else { Vec::new() };
            let first = std::mem::replace(&mut route.keys.first, next);
            route.send(id, block, KeyRange { first, last }, emit)
        })?;
        route.keys.last = key(count - 1);
        Ok(())
    }

    /// Ends the open block. False if there have been no rows since the last flush.
    fn end_stretch(&mut self, emit: &mut EmitChunk) -> Result<bool> {
        let (Some(id), route) = (self.current.take(), &mut self.route) else { return Ok(false) };
        route.held_rows = 0;
        self.blocks.flush(&mut |block| {
            let keys = std::mem::take(&mut route.keys);
            route.send(&id, block, keys, emit)
        })?;
        Ok(true)
    }
}

impl Encoder for FolderEncoder<'_> {
    fn push(&mut self, reducer: usize, batch: Batch, emit: &mut EmitChunk) -> Result<()> {
        let (description, Begun { layout, maker, key_columns, .. }) = (&self.sink.description, self.sink.begun());
        let Description { options, columns, stored, .. } = description;
        description.check_fixed_keys(&batch)?;
        for rows in hive::stretches(&batch, &options.partition_by)?.into_iter().filter(|rows| !rows.is_empty()) {
            let partition = hive::path(&batch, rows.start, &options.partition_by, columns)?.into();
            let id = SeriesId { partition, reducer: if layout.parts == 1 { 0 } else { reducer } };
            if self.current.as_ref() != Some(&id) && self.end_stretch(emit)? && maker.files.are_cheap() {
                self.route.own.series(id.clone(), maker)?;
            }
            let keys = || key_columns.iter().map(|&at| (&batch.columns[at], &columns[at].data_type));
            let key = |row: usize| KeyRange::key(keys(), rows.start + row);
            self.encode(&id, batch.select(stored).slice(rows.start, rows.len()), &key, emit)?;
            self.current = Some(id);
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut EmitChunk) -> Result<()> {
        self.end_stretch(emit)?;
        let (own, in_order) = (std::mem::take(&mut self.route.own), self.route.in_order.clone());
        if own.open.is_none() {
            return Ok(());
        }
        // An open file counts as much memory, so that few wait.
        emit(Chunk::in_order(self.sink.context.budget.encoder_bytes().min(64 * MIB) / 4, move || {
            let in_order = &mut *lock(&in_order);
            in_order.close()?;
            in_order.closed.extend(own.closed);
            in_order.open = own.open;
            Ok(())
        }))
    }
}
