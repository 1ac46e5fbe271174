//! Where a job's rows end: a file, a folder of parts, standard output or the caller.
//!
//! A sink joins a format, which encodes rows, to a file of `storage` or a folder of `dataset`.

mod columns;
mod description;
mod folder;
mod foreign;
mod given;
mod options;
mod part;
mod parts;
mod protocol;
mod series;
mod single;
mod table;

pub use folder::{Attempt, Folder, Receipt, Ticket};
pub use options::CopyOptions;
pub use protocol::{Chunk, EmitChunk, Encoder, HashedBy, KeyRange, Layout, PendingWrite, Sink, SortedBy};
pub use single::{StreamFormat, stream};
pub use table::SpoolSink;

use crate::context::Context;
use crate::data::Column;
use crate::error::Result;
pub use crate::storage::staging::discard_partial_outputs;

/// The sink of a `COPY`. It claims its place at once, so that a bad path fails before the job runs.
pub fn open(options: &CopyOptions, columns: &[Column], context: &Context) -> Result<Box<dyn Sink>> {
    if options.is_folder() {
        return Ok(Box::new(folder::FolderSink(Folder::claim(options, columns, context)?)));
    }
    single::open(options, columns::with_unique_names(columns), context)
}
