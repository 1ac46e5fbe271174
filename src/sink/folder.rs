//! A folder of parts, written by one process or by many.
//!
//! On a cluster the driver claims the [`Folder`] and hands out a [`Ticket`]. Each run of a task is an
//! [`Attempt`], which writes out of sight and yields a [`Receipt`]. The driver commits one receipt
//! for each task, so a task that ran twice still counts once.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::columns::with_unique_names;
use super::options::CopyOptions;
use super::parts::Parts;
use super::protocol::{Encoder, KeyRange, Layout, Sink};
use crate::context::Context;
use crate::data::Column;
use crate::dataset::committer::{Destination, Draft};
use crate::dataset::local;
use crate::dataset::manifest::Part;
use crate::error::Result;

/// A job's claim on a folder. Dropping it before the commit leaves nothing behind.
pub struct Folder {
    parts: Parts,
    destination: Arc<dyn Destination>,
}

/// A task's leave to write parts. It holds no credentials.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    options: CopyOptions,
    columns: Vec<Column>,
    shared: String,
}

/// The parts that one attempt wrote.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    draft: String,
    parts: Vec<Part>,
}

impl Folder {
    /// Fails at once if the folder is occupied or out of reach.
    pub fn claim(options: &CopyOptions, columns: &[Column], context: &Context) -> Result<Self> {
        let destination: Arc<dyn Destination> = match options.path.as_str() {
            #[cfg(feature = "s3")]
            path if crate::storage::s3::is_address(path) => {
                Arc::new(crate::dataset::s3::Prefix::claim(&options.target(), context)?)
            }
            _ => Arc::new(local::Directory::claim(&options.target(), context)?),
        };
        let parts = Parts::new(options, with_unique_names(columns), destination.clone(), context);
        Ok(Self { parts, destination })
    }

    pub fn ticket(&self) -> Ticket {
        let Parts { options, columns, .. } = &self.parts;
        Ticket { options: options.clone(), columns: columns.clone(), shared: self.destination.share() }
    }

    /// Takes one receipt for each task, in task order. All rows of a file must have come from one task.
    pub fn commit(&self, layout: &Layout, receipts: Vec<Receipt>) -> Result<()> {
        self.parts.begin(layout)?;
        let mut parts = Vec::new();
        for receipt in receipts.into_iter().filter(|receipt| !receipt.parts.is_empty()) {
            self.destination.adopt(&receipt.draft, &receipt.parts)?;
            parts.extend(receipt.parts);
        }
        self.destination.publish(&self.parts.manifest(parts)?)
    }
}

/// A folder that this process writes alone.
pub struct FolderSink(pub Folder);

impl Sink for FolderSink {
    fn begin(&self, layout: &Layout) -> Result<()> {
        self.0.parts.begin(layout)
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        self.0.parts.encoder()
    }

    fn commit(&self, ranges: &[KeyRange]) -> Result<()> {
        let Folder { parts, destination } = &self.0;
        destination.publish(&parts.manifest(parts.finish(ranges)?)?)
    }
}

/// One run of a task. Its [`Sink::commit`] makes nothing visible.
pub struct Attempt {
    parts: Parts,
    draft: Arc<dyn Draft>,
    receipt: OnceLock<Receipt>,
}

impl Attempt {
    pub fn open(ticket: &Ticket, context: &Context) -> Result<Self> {
        let Ticket { options, columns, shared } = ticket;
        let draft: Arc<dyn Draft> = match options.path.as_str() {
            #[cfg(feature = "s3")]
            path if crate::storage::s3::is_address(path) => {
                Arc::new(crate::dataset::s3::Prefix::join(&options.target(), shared, context)?)
            }
            path => Arc::new(local::Corner::new(path, shared)?),
        };
        let parts = Parts::new(options, columns.clone(), draft.clone(), context);
        Ok(Self { parts, draft, receipt: OnceLock::new() })
    }

    /// # Panics
    /// Before the commit.
    pub fn receipt(&self) -> Receipt {
        self.receipt.get().expect("the attempt has committed").clone()
    }
}

impl Sink for Attempt {
    fn begin(&self, layout: &Layout) -> Result<()> {
        self.parts.begin(layout)
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        self.parts.encoder()
    }

    fn commit(&self, ranges: &[KeyRange]) -> Result<()> {
        let parts = self.parts.finish(ranges)?;
        let draft = self.draft.hand_over()?;
        self.receipt.get_or_init(|| Receipt { draft, parts });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use arrow::array::Int64Array;
    use arrow::datatypes::DataType;

    use super::*;
    use crate::data::Batch;
    use crate::memory::MIB;
    use crate::sink::Chunk;

    #[test]
    fn only_the_attempts_with_a_receipt_reach_the_folder() {
        let (root, context) = (tempfile::tempdir().unwrap(), Context::for_test(64 * MIB));
        let (out, columns) = (root.path().join("out.csv"), [Column::new("n", DataType::Int64)]);
        let options = CopyOptions::new(&format!("{}/", out.display()), &[], &columns).unwrap();
        let layout = Layout { parts: 3, partitioner: "hash".into(), sort_keys: Vec::new() };
        let folder = Folder::claim(&options, &columns, &context).unwrap();
        let run = |reducer: usize, number: i64| {
            let attempt = Attempt::open(&folder.ticket(), &context).unwrap();
            attempt.begin(&layout).unwrap();
            let (mut encoder, mut write) = (attempt.encoder(), |chunk: Chunk| (chunk.write)());
            encoder.push(reducer, Batch::new(vec![Arc::new(Int64Array::from(vec![number]))], 1), &mut write).unwrap();
            encoder.flush(&mut write).unwrap();
            attempt.commit(&[]).unwrap();
            attempt.receipt()
        };
        let (first, _twin, last) = (run(0, 1), run(0, 2), run(2, 3));
        assert!(!out.exists());
        folder.commit(&layout, vec![first, last]).unwrap();
        drop(folder);
        let texts = [0, 1, 2].map(|part| fs::read_to_string(out.join(format!("part-r-0000{part}.csv"))).unwrap());
        assert_eq!(texts, ["n\n1\n", "n\n", "n\n3\n"]);
        assert_eq!((fs::read_dir(root.path()).unwrap().count(), fs::read_dir(out).unwrap().count()), (1, 5));
    }
}
