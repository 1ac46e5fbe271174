//! A folder of parts, written by one process or by many.
//!
//! On a cluster the driver claims the [`Folder`] and hands out a [`Ticket`]. Each run of a task is an
//! [`Attempt`], which writes out of sight and yields a [`Receipt`]. The driver commits one receipt
//! for each task, so a task that ran twice still counts once.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::description::Description;
use super::options::CopyOptions;
use super::parts::Parts;
use super::protocol::{Encoder, KeyRange, Layout, Sink};
use crate::context::Context;
use crate::data::Column;
use crate::dataset::committer::{Committer, TaskOutput};
use crate::dataset::manifest::Part;
use crate::dataset::{self, Mode};
use crate::error::Result;

/// A job's claim on a folder. Dropping it before the commit leaves nothing behind.
pub struct Folder {
    parts: Parts,
    committer: Arc<dyn Committer>,
    /// Whether the user has chosen the reducers, and so expects files for each.
    fixes_reducers: bool,
}

/// A task's leave to write parts. It holds no credentials.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    description: Description,
    shared: String,
}

/// The parts that one attempt wrote.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    output: String,
    parts: Vec<Part>,
}

impl Folder {
    /// Fails at once if the folder is out of reach, or the output that is there is in the way.
    pub fn claim(options: &CopyOptions, columns: &[Column], context: &Context) -> Result<Self> {
        let (committer, existing) = dataset::claim(&options.target(), context)?;
        let description = Description::new(options, columns, &existing, context)?;
        let fixes_reducers = options.has_splits || context.settings.reducers.is_some();
        Ok(Self { parts: Parts::new(description, committer.clone(), context), committer, fixes_reducers })
    }

    pub fn ticket(&self) -> Ticket {
        Ticket { description: self.parts.description.clone(), shared: self.committer.share() }
    }

    fn publish(&self, parts: Vec<Part>) -> Result<()> {
        let options = &self.parts.description.options;
        // The one partition that the path names is replaced only if there are rows for it.
        if parts.is_empty() && options.mode == Mode::OverwritePartitions && options.partition_by.is_empty() {
            return Ok(());
        }
        self.committer.commit(self.parts.manifest(parts, &*self.committer)?)
    }

    /// Takes one receipt for each task, in task order. All rows of a file must have come from one task.
    pub fn commit(&self, layout: &Layout, receipts: Vec<Receipt>) -> Result<()> {
        self.parts.begin(layout)?;
        let mut parts = Vec::new();
        for receipt in receipts.into_iter().filter(|receipt| !receipt.parts.is_empty()) {
            self.committer.adopt(&receipt.output, &receipt.parts)?;
            parts.extend(receipt.parts);
        }
        self.publish(parts)
    }
}

/// A folder that this process writes alone.
pub struct FolderSink(pub Folder);

impl Sink for FolderSink {
    fn begin(&self, layout: &Layout) -> Result<()> {
        let Folder { parts, fixes_reducers, .. } = &self.0;
        // Files of a given size run on across ranges and map tasks, whose number nobody asked for.
        let is_one_series = layout.partitioner == "none" || layout.partitioner == "range" && !fixes_reducers;
        let is_joined = is_one_series && parts.description.options.file_bytes.is_some();
        parts.begin(&Layout { parts: if is_joined { 1 } else { layout.parts }, ..layout.clone() })
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        self.0.parts.encoder()
    }

    fn commit(&self, ranges: &[KeyRange]) -> Result<()> {
        self.0.publish(self.0.parts.finish(ranges)?)
    }
}

/// One run of a task. Its [`Sink::commit`] makes nothing visible.
pub struct Attempt {
    parts: Parts,
    output: Arc<dyn TaskOutput>,
    receipt: OnceLock<Receipt>,
}

impl Attempt {
    pub fn open(ticket: &Ticket, context: &Context) -> Result<Self> {
        let output = dataset::join(&ticket.description.options.path, &ticket.shared, context)?;
        let parts = Parts::new(ticket.description.clone(), output.clone(), context);
        Ok(Self { parts, output, receipt: OnceLock::new() })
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
        let output = self.output.hand_over()?;
        self.receipt.get_or_init(|| Receipt { output, parts });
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
        let layout = Layout { parts: 3, partitioner: "hash".into(), ..Layout::default() };
        let folder = Folder::claim(&options, &columns, &context).unwrap();
        let run = |reducer: usize, number: i64| {
            let attempt = Attempt::open(&folder.ticket(), &context).unwrap();
            attempt.begin(&layout).unwrap();
            let (mut encoder, mut write) = (attempt.encoder(), Chunk::write);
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
