//! One object as a job's output.

use super::Address;
use super::bucket::Bucket;
use super::task::Task;
use super::upload::Uploads;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::storage::output::{Commit, Outlet};

/// Starts the object's upload, which the commit completes.
pub fn claim_file(address: Address, may_replace: bool, context: &Context) -> Result<(Box<dyn Outlet>, Commit)> {
    if address.key.is_empty() {
        return Err(Error::invalid(format!("'s3://{}' is a bucket", address.bucket))
            .with_hint("name a file, or end the path with / to write a folder of parts"));
    }
    let (bucket, key) = (Bucket::for_writing(&address.bucket)?, address.key.clone());
    let exists = Error::invalid(format!("'{address}' exists, and OVERWRITE is false"));
    if !may_replace {
        let (bucket, key) = (bucket.clone(), key.clone());
        if Task::start(async move { bucket.head(&key).await }).wait(&context.monitor)?.is_some() {
            return Err(exists);
        }
    }
    let uploads = Uploads::new(bucket.clone(), context);
    let outlet = Box::new(uploads.create_now(key)?);
    let commit = move || {
        let upload = uploads.finish()?.pop().ok_or_else(|| Error::internal("the upload is missing"))?;
        let (bucket, exists) = (bucket.clone(), exists.clone());
        uploads.commit(async move {
            if may_replace {
                return bucket.complete_upload(&upload).await.map(drop);
            }
            // Looking first serves where a server ignores the condition.
            let is_new = bucket.head(&upload.key).await?.is_none() && bucket.complete_new_upload(&upload).await?;
            if is_new { Ok(()) } else { Err(exists) }
        })
    };
    Ok((outlet, Box::new(commit)))
}
