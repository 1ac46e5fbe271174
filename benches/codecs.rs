//! mrsql's own Parquet reader, Parquet writer and Snappy against the `parquet` and `snap` crates, on one thread.
//!
//! `cargo bench --bench codecs -- FILE.parquet…`

use std::fs::File;
use std::hint::black_box;
use std::time::Instant;

use mrsql::Session;
use mrsql::arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::format::parquet::encoding::varint;
use self::format::parquet::snappy::{Compressor, Decompressor, Effort};

// Snappy is no part of the library's API, so its source is compiled in, under the paths that it has there.
#[allow(dead_code, unused_imports)]
#[path = "../src/data"]
mod data {
    pub mod cpu;
}
#[allow(dead_code, unused_imports)]
#[path = "../src/format"]
mod format {
    pub mod parquet {
        pub mod encoding {
            pub mod bits;
            pub mod varint;
        }
        pub mod snappy;
    }
}

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const RUNS: usize = 3;

fn best(mut work: impl FnMut() -> Outcome) -> Outcome<f64> {
    (0..RUNS).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        work().map(|()| best.min(start.elapsed().as_secs_f64()))
    })
}

fn report(path: &str, work: &str, ours: f64, theirs: f64) {
    let name = path.rsplit('/').next().unwrap_or(path);
    println!("| {name} | {work} | {ours:.3} | {theirs:.3} | {:.2} |", theirs / ours);
}

fn main() -> Outcome {
    println!("| File | Work | mrsql | The crate | Lead |\n|---|---|--:|--:|--:|");
    for path in std::env::args().skip(1).filter(|arg| !arg.starts_with("--")) {
        parquet(&path)?;
        snappy(&path)?;
    }
    Ok(())
}

/// Both sides give and take text as views. Our writer's time is a copy's, less a scan's.
fn parquet(path: &str) -> Outcome {
    let (mut session, folder) = (Session::new(), tempfile::tempdir()?);
    let copy = folder.path().join("copy.parquet");
    session.set("threads", "1")?;
    session.set("durable", "false")?;
    session.register_table("t", path);
    session.set_param("copy", &copy.to_string_lossy());

    let plain = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
    let fields = plain.schema().fields().iter().map(|field| match field.data_type() {
        arrow::datatypes::DataType::Utf8 => field.as_ref().clone().with_data_type(arrow::datatypes::DataType::Utf8View),
        _ => field.as_ref().clone(),
    });
    let schema = std::sync::Arc::new(arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()));
    let read = || -> Outcome<_> {
        let options = ArrowReaderOptions::new().with_schema(schema.clone());
        Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)?
            .with_batch_size(8192)
            .build()?)
    };
    let scan = best(|| Ok(session.execute("FROM t").map(drop)?))?;
    report(path, "read", scan, best(|| Ok(read()?.try_for_each(|batch| black_box(batch).map(drop))?))?);

    let batches: Vec<RecordBatch> = read()?.collect::<Result<_, _>>()?;
    let theirs = best(|| {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(File::create(&copy)?, schema.clone(), Some(properties))?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.close().map(drop)?)
    })?;
    report(path, "write", best(|| Ok(session.execute("COPY t TO $copy").map(drop)?))? - scan, theirs);
    Ok(())
}

/// On the pages of the file's first row groups.
fn snappy(path: &str) -> Outcome {
    let (file, mut pages) = (SerializedFileReader::new(File::open(path)?)?, Vec::new());
    for group in 0..file.num_row_groups().min(16) {
        let group = file.get_row_group(group)?;
        for column in 0..group.num_columns() {
            for page in group.get_column_page_reader(column)? {
                pages.push(page?.buffer().clone());
            }
        }
    }
    let (mut ours, mut theirs) = (Compressor::default(), snap::raw::Encoder::new());
    let mut out = vec![0; snap::raw::max_compress_len(pages.iter().map(|page| page.len()).max().unwrap_or(0))];
    let usual = best(|| Ok(pages.iter().try_for_each(|page| theirs.compress(page, &mut out).map(drop))?))?;
    for (work, effort) in [("compress", Effort::Full), ("compress lightly", Effort::Light)] {
        let own = best(|| {
            pages.iter().for_each(|page| _ = black_box(ours.compress([page, &[]], effort)));
            Ok(())
        })?;
        report(path, work, own, usual);
    }

    let packed: Vec<_> = pages.iter().map(|page| theirs.compress_vec(page)).collect::<Result<_, _>>()?;
    let (mut ours, mut theirs, mut text) = (Decompressor::new(), snap::raw::Decoder::new(), Vec::new());
    let own = best(|| {
        packed.iter().try_for_each(|page| {
            let mut at = 0;
            let length = varint::read(page, &mut at).ok_or("a page has no length")? as usize;
            text.clear();
            Ok(ours.run(&page[at..], &mut text, 0..length).map(drop).ok_or("a page is damaged")?)
        })
    })?;
    report(
        path,
        "decompress",
        own,
        best(|| Ok(packed.iter().try_for_each(|page| theirs.decompress(page, &mut out).map(drop))?))?,
    );
    Ok(())
}
