//! What the targets that read a file share.

use std::path::Path;

use mrsql::arrow::array::RecordBatch;
use mrsql::arrow::compute::concat_batches;
use mrsql::{ErrorKind, Result, Session};

/// A query's rows, which are checked to be valid Arrow. It panics if the engine did.
pub fn read(sql: &str, memory: &str) -> Result<Option<RecordBatch>> {
    let rows = || {
        let mut session = Session::new();
        session.set("threads", "1")?;
        session.set("memory_limit", memory)?;
        // No row leaves before the table is whole, so a wrong guess can always be mended.
        session.execute(&format!("CREATE TABLE t AS {sql}"))?;
        session.query("FROM t")?.collect::<Result<Vec<_>>>()
    };
    let batches = rows().inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}"))?;
    batches.iter().flat_map(RecordBatch::columns).for_each(|column| column.to_data().validate_full().unwrap());
    Ok(batches.first().map(|first| concat_batches(&first.schema(), &batches).unwrap()))
}

/// Calls `work` with the path of a folder that has these files.
pub fn with_files(files: &[(&str, &[u8])], work: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    work(folder.path());
}

/// Lets the `parquet` and `arrow` crates panic on damage, as the engine expects them to. Ours still stop the run.
pub fn allow_library_panics() {
    let stop = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic
            .location()
            .is_none_or(|place| !place.file().contains("/registry/") && !place.file().starts_with("/rustc/"))
        {
            stop(panic);
        }
    }));
}
