//! Folders of parts: the manifest, Hive partitions, and the commit that makes or changes one.
//!
//! A job claims its [`Target`], writes its files unseen, and commits. Under a lock, the commit looks at the
//! existing output, plans a change (`change`), and applies it: `local` by renames that a `journal` can undo, and `s3`
//! by requests that the next job can finish. A reader's `listing` waits for a commit that is under way.

mod change;
pub mod committer;
pub mod existing;
pub mod hive;
mod journal;
mod listing;
mod local;
pub mod manifest;
mod merge;
pub mod names;
mod rewrite;
#[cfg(feature = "s3")]
pub mod s3;
mod stored_type;
mod target;

use std::sync::Arc;

use self::committer::{Committer, TaskOutput};
use self::existing::Existing;
use crate::context::Context;
use crate::error::Result;
pub use change::admit;
pub use listing::Commit;
pub use merge::{other_format, widen_columns};
pub use rewrite::RewriteGuard;
pub use target::{Mode, Snapshot, Target};

/// Prepares to write the folder, and says what is there now.
pub fn claim(target: &Target, context: &Context) -> Result<(Arc<dyn Committer>, Existing)> {
    #[cfg(feature = "s3")]
    if crate::storage::s3::is_address(&target.path) {
        return s3::S3Folder::claim(target, context).map(|(folder, existing)| (Arc::new(folder) as _, existing));
    }
    local::LocalFolder::claim(target, context).map(|(folder, existing)| (Arc::new(folder) as _, existing))
}

/// Prepares to write one task's files. `shared` is from [`Committer::share`].
#[cfg_attr(not(feature = "s3"), expect(unused_variables))]
pub fn join(path: &str, shared: &str, context: &Context) -> Result<Arc<dyn TaskOutput>> {
    #[cfg(feature = "s3")]
    if crate::storage::s3::is_address(path) {
        return Ok(Arc::new(s3::S3Files::new(path, shared, context)?));
    }
    Ok(Arc::new(local::TaskFolder::new(path, shared)?))
}

/// The files that are in the folder now.
#[cfg_attr(not(feature = "s3"), expect(unused_variables))]
fn snapshot(path: &str, context: &Context) -> Result<Snapshot> {
    #[cfg(feature = "s3")]
    if crate::storage::s3::is_address(path) {
        return s3::snapshot(path, context);
    }
    local::snapshot(path, context)
}
