//! Puts files and their names on the disk, so that they outlast a power loss.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::context::lock;

/// A sync mostly waits, and a file system serves those that come together with one write of its log.
const SYNCS_AT_ONCE: usize = 16;

/// Syncs a file's bytes, or a folder's names.
pub fn sync(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot sync a folder, and one that may be written need not be readable.
        Err(cause) if path.is_dir() && is_refusal(&cause) => Ok(()),
        synced => synced,
    }
}

fn is_refusal(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied)
}

pub fn sync_each(paths: &[PathBuf]) -> io::Result<()> {
    let rest = Mutex::new(paths.iter());
    let work = || std::iter::from_fn(|| lock(&rest).next()).try_for_each(|path| sync(path));
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..SYNCS_AT_ONCE.min(paths.len() / 4)).map_while(start).collect();
        let own = work();
        helpers.into_iter().map(|helper| helper.join().expect("a sync does not panic")).fold(own, Result::and)
    })
}

/// Syncs a file, or a folder and all that is in it.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    let (mut paths, mut folders) = (vec![path.to_owned()], Vec::from_iter(path.is_dir().then(|| path.to_owned())));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
            paths.push(entry.path());
        }
    }
    sync_each(&paths)
}
