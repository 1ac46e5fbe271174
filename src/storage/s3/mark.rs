//! A lock on S3: an object that its holder rewrites every few seconds, and that another may take once it stays the same.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

use super::bucket::Bucket;
use crate::error::{Error, ErrorKind, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A heartbeat that takes longer is given up, so that the next can be tried in time.
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(4);
/// No two clocks are compared.
const DEAD_AFTER: Duration = Duration::from_secs(20);

pub fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// The object holds its holder's note, a line with the holder's name, and a line that makes each version differ.
pub struct Mark {
    bucket: Bucket,
    key: String,
    /// The first two lines.
    signature: String,
    tag: Option<String>,
}

/// What a job that waits for the lock has seen of it.
#[derive(Default)]
pub struct Watch(Option<(Option<String>, Instant)>);

impl Watch {
    /// Whether a mark with this tag has stopped changing.
    pub fn is_dead(&mut self, tag: &Option<String>) -> bool {
        self.0.take_if(|(seen, _)| seen != tag);
        self.0.get_or_insert_with(|| (tag.clone(), Instant::now())).1.elapsed() >= DEAD_AFTER
    }
}

impl Mark {
    /// The note of whoever holds it.
    pub async fn note(bucket: &Bucket, key: &str) -> Result<Option<String>> {
        let text = bucket.get(key).await?;
        Ok(text.map(|text| String::from_utf8_lossy(&text).lines().next().unwrap_or_default().into()))
    }

    /// Takes it, from a dead job if `dead_tag` is given. `None` if another job is quicker.
    pub async fn take(bucket: &Bucket, key: &str, dead_tag: Option<String>, note: &str) -> Result<Option<Self>> {
        let signature = format!("{note}\n{}\n", random_name());
        let mut mark = Self { bucket: bucket.clone(), key: key.into(), signature, tag: dead_tag };
        Ok(mark.rewrite().await?.then_some(mark))
    }

    /// False if the object is not this job's.
    async fn rewrite(&mut self) -> Result<bool> {
        let text = format!("{}{}\n", self.signature, random_name());
        if let Some(tag) = self.bucket.put_if(&self.key, self.tag.clone(), text.into()).await? {
            self.tag = Some(tag);
            return Ok(true);
        }
        // An earlier write may have succeeded, and only its answer have been lost.
        let tag = self.bucket.head(&self.key).await?.and_then(|entry| entry.tag);
        let is_own = self.bucket.get(&self.key).await?.is_some_and(|text| text.starts_with(self.signature.as_bytes()));
        if is_own {
            self.tag = tag;
        }
        Ok(is_own)
    }

    /// Runs `work`, and stops it only if another job has taken the mark. A heartbeat that fails is tried again.
    pub async fn keep_during<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                if let Ok(Ok(false)) = tokio::time::timeout(HEARTBEAT_PATIENCE, self.rewrite()).await {
                    let message =
                        format!("another job took '{}' over during the commit", self.bucket.address(&self.key));
                    return Error::new(ErrorKind::Io, message);
                }
            }
        };
        match select(Box::pin(work), Box::pin(heartbeat)).await {
            Either::Left((outcome, _)) => Ok(outcome),
            Either::Right((lost, _)) => Err(lost),
        }
    }

    pub async fn release(self) -> Result<()> {
        self.bucket.delete(&self.key, vec![self.key.clone()]).await
    }
}
