//! Writes neighbouring map outputs to disk as one, bucket after bucket. No row is decoded.
//!
//! Each bucket keeps its segments in input order. Inputs that are on disk already are read from start to
//! end, so this is also a merge pass. It holds about the budget's `reader_bytes`.

use super::map_output::{Data, Index, MapOutput};
use crate::context::Context;
use crate::error::Result;
use crate::memory::{KIB, MIB};
use crate::spill::segment::{self, Extent};
use crate::spill::{FrameReader, FrameWriter};

/// The most that one map output can hold, since its index has 32 bits.
pub const MOST_SPILL_BYTES: usize = 3 << 30;
const FRAME_BYTES: usize = 128 * KIB;

/// One worker's way to spill, with a file of its own.
pub struct Spiller {
    frames: FrameWriter,
    context: Context,
}

impl Spiller {
    pub fn new(context: &Context) -> Self {
        Self { frames: FrameWriter::new(context), context: context.clone() }
    }

    /// `inputs` are in input order, and have `buckets` buckets each.
    pub fn spill(&mut self, inputs: &[MapOutput], buckets: usize) -> Result<MapOutput> {
        let budget = self.context.budget;
        let (frame_bytes, mark_bytes) = (FRAME_BYTES.min(budget.batch_bytes()), budget.batch_bytes() / 2);
        let read_bytes = (budget.reader_bytes() / inputs.len()).min(MIB);
        let mut readers = Vec::from_iter(inputs.iter().map(|input| match &input.data {
            Data::Disk { file, offset, .. } => {
                Some(FrameReader::new(file, *offset..offset + input.bytes as u64, read_bytes))
            }
            Data::Memory { .. } => None,
        }));
        let offset = self.frames.position();
        let mut out = Bucket { frames: &mut self.frames, offset, open: Vec::new(), open_bytes: 0, rows: 0 };
        let (mut extents, mut marks, mut marked) = (Vec::with_capacity(buckets), Vec::new(), 0);
        for bucket in 0..buckets {
            for (input, reader) in inputs.iter().zip(&mut readers) {
                let place = input.index.place(&(bucket..bucket + 1))?;
                match (&input.data, reader) {
                    _ if place.is_empty() => continue,
                    (Data::Disk { file, offset, .. }, Some(reader)) => {
                        out.end_frame()?;
                        while reader.position() < offset + place.end as u64 {
                            out.frames.copy(&reader.next_frame()?.ok_or_else(|| file.damaged())?)?;
                        }
                        out.rows += input.index.extent(bucket)?.rows as usize;
                    }
                    (Data::Memory { segments, .. }, _) => out.add(&segments[place], frame_bytes)?,
                    (Data::Disk { .. }, None) => unreachable!("a spill has a reader"),
                }
                if out.open.is_empty() && (out.extent().end - marked) as usize >= mark_bytes {
                    marked = marks.push_mut(out.extent()).end;
                }
            }
            out.end_frame()?;
            marked = extents.push_mut(out.extent()).end;
            out.rows = 0;
        }
        self.frames.flush()?;
        let file = self.frames.file()?;
        let index = Index::of_spill(extents, &file, &self.context)?;
        Ok(MapOutput {
            position: inputs[0].position,
            data: Data::Disk { file, offset, marks },
            index,
            bytes: marked as usize,
        })
    }
}

/// The bucket that is being written.
struct Bucket<'a> {
    frames: &'a mut FrameWriter,
    /// Of the map output in its file.
    offset: u64,
    /// The segments of the next frame.
    open: Vec<&'a [u8]>,
    open_bytes: usize,
    rows: usize,
}

impl<'a> Bucket<'a> {
    fn add(&mut self, segment: &'a [u8], frame_bytes: usize) -> Result<()> {
        self.open.push(segment);
        self.open_bytes += segment.len();
        self.rows += segment::rows(segment);
        if self.open_bytes >= frame_bytes { self.end_frame() } else { Ok(()) }
    }

    fn end_frame(&mut self) -> Result<()> {
        if !self.open.is_empty() {
            self.frames.write(&self.open)?;
        }
        self.open.clear();
        self.open_bytes = 0;
        Ok(())
    }

    /// So far, if no frame is open.
    fn extent(&self) -> Extent {
        Extent { end: (self.frames.position() - self.offset) as u32, rows: self.rows as u32 }
    }
}
