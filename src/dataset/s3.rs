//! Output on S3, which has no rename.
//!
//! Files are sent as multipart uploads to their final keys, and completed only at the commit. A
//! folder's commit takes many requests, so an object, [`COMMITTING`], keeps other jobs and readers
//! out meanwhile. If the commit is cut short, that object stays and says so.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

use super::committer::{Destination, Draft, Workspace};
use super::existing::{self, Occupant, Target};
use super::manifest::{self, Manifest, Part};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::output::Commit;
use crate::storage::output::Outlet;
use crate::storage::s3::{self, ATTEMPTS, Address, Bucket, COMMITTING, Entry, ObjectWriter, Task, Upload, Uploads};

/// A job rewrites its mark this often while it commits.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A mark that stays the same for this long is a dead job's. No two clocks are compared.
const DEAD_AFTER: Duration = Duration::from_secs(20);

impl Outlet for ObjectWriter {
    fn close(&mut self) -> io::Result<()> {
        ObjectWriter::close(self).map_err(io::Error::other)
    }
}

/// Claims the place of a single file.
pub fn claim_file(options: &Target, context: &Context) -> Result<(Box<dyn Outlet>, Commit)> {
    let (address, may_replace) = (Address::parse(&options.path)?, options.overwrite != Some(false));
    if address.key.is_empty() {
        return Err(Error::invalid(format!("'{}' is a bucket", options.path))
            .with_hint("name a file, or end the path with / to write a folder of parts"));
    }
    let (bucket, key) = (Bucket::for_writing(&address.bucket)?, address.key);
    Task::start(check_file(bucket.clone(), key.clone(), may_replace)).wait(&context.monitor)?;
    let uploads = Uploads::new(bucket.clone(), context);
    let outlet = Box::new(uploads.create_now(key.clone())?);
    let commit = move || {
        let (sent, bucket, key) = (uploads.finish()?, bucket.clone(), key.clone());
        uploads.commit(async move {
            check_file(bucket.clone(), key, may_replace).await?;
            s3::for_all(sent, |upload| bucket.complete_upload(upload)).await
        })
    };
    Ok((outlet, Box::new(commit)))
}

async fn check_file(bucket: Bucket, key: String, may_replace: bool) -> Result<()> {
    if !may_replace && bucket.head(&key).await?.is_some() {
        return Err(Error::invalid(format!("'{}' exists, and OVERWRITE is false", bucket.address(&key))));
    }
    Ok(())
}

/// A folder in a bucket, as the driver or an attempt writes it.
pub struct Prefix {
    place: Place,
    /// Where attempts note their uploads, so that the driver can abort those that it does not commit.
    notes: String,
    uploads: Uploads,
    context: Context,
}

#[derive(Clone)]
struct Place {
    bucket: Bucket,
    prefix: String,
    options: Target,
}

impl Prefix {
    pub fn claim(options: &Target, context: &Context) -> Result<Self> {
        let folder = Self::join(options, &random_name(), context)?;
        let place = folder.place.clone();
        Task::start(async move { place.survey(true).await }).wait(&context.monitor)?;
        Ok(folder)
    }

    pub fn join(options: &Target, job: &str, context: &Context) -> Result<Self> {
        let address = Address::parse(&options.path)?;
        let (bucket, prefix) = (Bucket::for_writing(&address.bucket)?, address.prefix());
        let (notes, uploads) = (format!("{ATTEMPTS}{job}/"), Uploads::new(bucket.clone(), context));
        Ok(Self { place: Place { bucket, prefix, options: options.clone() }, notes, uploads, context: context.clone() })
    }
}

fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

impl Workspace for Prefix {
    fn create(&self, path: &str) -> io::Result<Box<dyn Outlet>> {
        Ok(Box::new(self.uploads.create(self.place.key(path))))
    }
}

impl Draft for Prefix {
    fn hand_over(&self) -> Result<String> {
        let note = serde_json::to_string(&self.uploads.finish()?).map_err(Error::internal)?;
        let (bucket, bytes) = (self.place.bucket.clone(), note.clone().into_bytes());
        let key = self.place.key(&format!("{}{}.json", self.notes, random_name()));
        self.uploads.commit(async move { bucket.put(&key, bytes).await }).map(|()| note)
    }
}

impl Destination for Prefix {
    fn share(&self) -> String {
        self.uploads.watch_notes(self.place.key(&self.notes));
        self.notes[ATTEMPTS.len()..].trim_end_matches('/').into()
    }

    fn adopt(&self, draft: &str, _: &[Part]) -> Result<()> {
        serde_json::from_str(draft).map(|uploads| self.uploads.adopt(uploads)).map_err(Error::internal)
    }

    fn publish(&self, manifest: &Manifest) -> Result<()> {
        let (sent, mut json, place) = (self.uploads.finish()?, Vec::new(), self.place.clone());
        manifest.write(&mut json).map_err(Error::internal)?;
        let mut watched: Option<(Option<String>, Instant)> = None;
        loop {
            let surveyed = place.clone();
            let found = Task::start(async move { surveyed.survey(true).await }).wait(&self.context.monitor)?;
            let mark = found.into_iter().find(|entry| entry.key == place.key(COMMITTING)).and_then(|entry| entry.tag);
            watched = watched.filter(|(tag, _)| *tag == mark).or(Some((mark.clone(), Instant::now())));
            if mark.is_none() || watched.as_ref().is_some_and(|(_, since)| since.elapsed() >= DEAD_AFTER) {
                self.context.check_cancelled()?;
                match self.uploads.commit(place.clone().commit(mark, sent.clone(), json.clone())) {
                    Err(error) if error.kind() == ErrorKind::Closed => {}
                    outcome => return outcome,
                }
            }
            std::thread::sleep(Duration::from_millis(200));
            self.context.check_cancelled()?;
        }
    }
}

impl Place {
    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    /// What the folder holds. Fails unless this job may replace it. Without `heeds_mark`, the mark is this job's own.
    async fn survey(&self, heeds_mark: bool) -> Result<Vec<Entry>> {
        let (Self { bucket, prefix, options }, mark) = (self, self.key(COMMITTING));
        let counts =
            |entry: &Entry| !entry.key[prefix.len()..].starts_with(ATTEMPTS) && (heeds_mark || entry.key != mark);
        let entries = bucket.list(prefix, true, counts).await?;
        if entries.is_empty() {
            return Ok(entries);
        }
        let is_strange = |path: &&str| {
            let mut names = path.rsplit('/');
            *path != COMMITTING
                && !(names.next().is_some_and(existing::is_jobs_file) && names.all(existing::is_jobs_folder))
        };
        let is_jobs = entries.iter().any(|entry| entry.key == mark)
            || match bucket.get(&self.key(manifest::FILE_NAME)).await? {
                Some(text) => matches!(Manifest::parse(&text), Ok(Some(_))),
                None => false,
            };
        let occupant = match entries.iter().map(|entry| &entry.key[prefix.len()..]).find(is_strange) {
            _ if !is_jobs => Occupant::Foreign,
            Some(path) => Occupant::Stranger(path.into()),
            None => Occupant::Job,
        };
        occupant.give_way(options).map(|()| entries)
    }

    /// Takes the mark, from a dead job if `dead_mark` is its tag. Fails as closed if another job is quicker.
    async fn commit(self, dead_mark: Option<String>, sent: Vec<Upload>, manifest: Vec<u8>) -> Result<()> {
        let (bucket, mark, was_whole) = (&self.bucket, &self.key(COMMITTING), dead_mark.is_none());
        let mut tag = bucket.put_if(mark, dead_mark, random_name().into()).await?.ok_or_else(Error::closed)?;
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                tag = bucket.put_if(mark, Some(tag.clone()), random_name().into()).await?.ok_or_else(|| {
                    Error::new(
                        ErrorKind::Io,
                        format!("another job took '{}' over during the commit", self.options.path),
                    )
                })?;
            }
        };
        let replace = async {
            // Another job may have committed since the last look.
            let old = match self.survey(!was_whole).await {
                Err(error) if was_whole => {
                    return bucket.delete(&self.prefix, vec![mark.clone()]).await.and(Err(error));
                }
                old => old?,
            };
            self.replace(old, sent, manifest).await.map_err(|error| {
                error.with_hint(
                    "the commit was cut short, so the folder is not whole; write it again with OVERWRITE true",
                )
            })
        };
        match select(Box::pin(replace), Box::pin(heartbeat)).await {
            Either::Left((outcome, _)) | Either::Right((outcome, _)) => outcome?,
        }
        bucket.delete(&self.prefix, vec![mark.clone()]).await
    }

    async fn replace(&self, old: Vec<Entry>, sent: Vec<Upload>, manifest: Vec<u8>) -> Result<()> {
        let (bucket, success) = (&self.bucket, self.key(manifest::SUCCESS));
        let mut stale: HashSet<_> = old.into_iter().map(|entry| entry.key).collect();
        if stale.remove(&success) {
            bucket.delete(&self.prefix, vec![success.clone()]).await?;
        }
        let markers = [manifest::FILE_NAME, COMMITTING].map(|name| self.key(name));
        for kept in sent.iter().map(|upload| &upload.key).chain(&markers) {
            stale.remove(kept);
        }
        s3::for_all(sent, |upload| bucket.complete_upload(upload)).await?;
        bucket.delete(&self.prefix, stale.into_iter().collect()).await?;
        bucket.put(&markers[0], manifest).await?;
        bucket.put(&success, Vec::new()).await
    }
}
