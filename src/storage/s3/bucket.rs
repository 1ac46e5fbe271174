//! A bucket's client, and the requests that mrsql makes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::UpdateVersion;
use object_store::aws::{AmazonS3, AwsCredentialProvider};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::config::{Purpose, configure, variables};
use super::failure::{explain, has_status, is_timeout};
use crate::context::lock;
use crate::error::Result;

const LISTINGS_AT_ONCE: usize = 16;

/// Clients last, since they hold the open connections and a role's credentials.
static BUCKETS: Mutex<BTreeMap<(String, Purpose), Bucket>> = Mutex::new(BTreeMap::new());
/// Keeps a scan of thousands of columns within the limit on descriptors.
static READS: Semaphore = Semaphore::const_new(128);

/// It has no `Debug`, since its client's would show the key's id.
#[derive(Clone)]
pub struct Bucket {
    name: Arc<str>,
    client: AmazonS3,
    attempts: usize,
}

/// A file that has been sent, and that completing will show.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    pub key: String,
    pub id: String,
    pub bytes: u64,
    /// Those of its parts.
    pub tags: Vec<String>,
}

/// An object, as it was listed.
pub struct Entry {
    pub key: String,
    pub size: u64,
    pub tag: Option<String>,
}

impl From<ObjectMeta> for Entry {
    fn from(meta: ObjectMeta) -> Self {
        Self { key: meta.location.into(), size: meta.size, tag: meta.e_tag }
    }
}

impl Bucket {
    pub fn for_reading(name: &str) -> Result<Self> {
        Self::connect(name, Purpose::Reading, None)
    }

    pub fn for_writing(name: &str) -> Result<Self> {
        Self::connect(name, Purpose::Writing, None)
    }

    fn connect(name: &str, purpose: Purpose, credentials: Option<AwsCredentialProvider>) -> Result<Self> {
        let mut buckets = lock(&BUCKETS);
        if let Some(bucket) = buckets.get(&(name.into(), purpose)) {
            return Ok(bucket.clone());
        }
        // It fails if the program has chosen a provider of its own, which then serves.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in a fraction of AWS-LC's time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (builder, attempts) = configure(&variables(), purpose)?;
        let builder = match credentials {
            Some(credentials) => builder.with_credentials(credentials),
            None => builder,
        };
        let client = builder.with_bucket_name(name).build();
        let client = client
            .map_err(|cause| explain(&format!("set up s3://{name}"), &cause).with_hint("check the AWS_* variables"))?;
        Ok(buckets.entry((name.into(), purpose)).or_insert(Self { name: name.into(), client, attempts }).clone())
    }

    pub fn address(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// Makes a request about one key. `verb` is for the error.
    async fn ask<T, F>(&self, verb: &str, key: &str, request: impl FnOnce(Path) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let outcome = async { request(Path::parse(key)?).await };
        outcome.await.map_err(|cause| explain(&format!("{verb} '{}'", self.address(key)), &cause))
    }

    pub async fn head(&self, key: &str) -> Result<Option<Entry>> {
        self.ask("read", key, |path| async move { found(self.client.head(&path).await.map(Entry::from)) }).await
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let get = |path| async move { self.client.get(&path).await?.bytes().await };
        self.ask("read", key, |path| async move { found(get(path).await) }).await
    }

    /// Fails if the object no longer has this tag.
    pub async fn get_range(&self, key: &str, tag: Option<String>, range: Range<u64>) -> Result<Bytes> {
        let (_turn, options) = (READS.acquire().await, GetOptions::new().with_if_match(tag).with_range(Some(range)));
        self.ask("read", key, |path| async move { self.client.get_opts(&path, options).await?.bytes().await }).await
    }

    /// The objects whose keys begin with `prefix`: all of them, or unless `deep`, those with no `/` after it.
    pub async fn list(&self, prefix: &str, deep: bool, keep: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        if !deep || prefix.is_empty() || prefix.ends_with('/') {
            return Ok(self.list_pages(prefix, deep, &keep).await?.0);
        }
        // After the first page of a prefix that ends inside a name, SeaweedFS leaves out the later folders.
        let (mut entries, folders) = self.list_pages(prefix, false, &keep).await?;
        let listings: Vec<_> = folders.iter().map(|folder| self.list_pages(folder, true, &keep)).collect();
        let mut listings = stream::iter(listings).buffered(LISTINGS_AT_ONCE);
        while let Some((inside, _)) = listings.try_next().await? {
            entries.extend(inside);
        }
        Ok(entries)
    }

    /// The objects of one listing, and unless it is `deep`, its folders.
    async fn list_pages(
        &self,
        prefix: &str,
        deep: bool,
        keep: &impl Fn(&Entry) -> bool,
    ) -> Result<(Vec<Entry>, Vec<String>)> {
        let (mut entries, mut folders, mut page_token) = (Vec::new(), Vec::new(), None);
        loop {
            let options =
                PaginatedListOptions { delimiter: (!deep).then(|| "/".into()), page_token, ..Default::default() };
            let page = self.client.list_paginated(Some(prefix).filter(|prefix| !prefix.is_empty()), options).await;
            let page = page.map_err(|cause| explain(&format!("list '{}'", self.address(prefix)), &cause))?;
            let listed = page.result.objects.into_iter().map(Entry::from);
            entries.extend(listed.filter(|entry| entry.key.starts_with(prefix) && !entry.is_folder() && keep(entry)));
            folders.extend(page.result.common_prefixes.iter().map(|folder| format!("{folder}/")));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok((entries, folders));
            }
        }
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.ask("write", key, |path| async move { self.client.put(&path, bytes.into()).await.map(drop) }).await
    }

    /// Writes the object only if it has this tag or, given none, does not exist. Returns its new tag if so.
    pub async fn put_if(&self, key: &str, tag: Option<String>, bytes: Vec<u8>) -> Result<Option<String>> {
        let mode =
            tag.map_or(PutMode::Create, |tag| PutMode::Update(UpdateVersion { e_tag: Some(tag), version: None }));
        let put = |path| async move {
            match self.client.put_opts(&path, bytes.into(), mode.into()).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(None),
                outcome => Ok(Some(outcome?.e_tag.unwrap_or_default())),
            }
        };
        self.ask("write", key, put).await
    }

    /// `folder` is for the error.
    pub async fn delete(&self, folder: &str, keys: Vec<String>) -> Result<()> {
        let paths = stream::iter(keys).map(|key| Ok(Path::parse(key)?)).boxed();
        let deleted = self.client.delete_stream(paths).try_for_each(|_| async { Ok(()) }).await;
        deleted.map_err(|cause| explain(&format!("delete from '{}'", self.address(folder)), &cause))
    }

    /// Returns the upload's id.
    pub async fn begin_upload(&self, key: &str) -> Result<String> {
        self.ask("write", key, |path| async move { self.client.create_multipart(&path).await }).await
    }

    /// Returns the part's tag.
    pub async fn put_part(&self, upload: &Upload, number: usize, bytes: PutPayload) -> Result<String> {
        // The library stops retrying after three minutes, since it does not sign a request again. A part that has
        // run into its longer timeout is therefore sent anew from here.
        let put = |path| async move {
            let mut attempts = 1..self.attempts;
            loop {
                match self.client.put_part(&path, &upload.id, number, bytes.clone()).await {
                    Err(cause) if is_timeout(&cause) && attempts.next().is_some() => {}
                    outcome => return outcome,
                }
            }
        };
        Ok(self.ask("write", &upload.key, put).await?.content_id)
    }

    /// Returns the object's tag.
    pub async fn complete_upload(&self, upload: &Upload) -> Result<Option<String>> {
        self.ask("write", &upload.key, |path| self.complete(path, upload)).await
    }

    /// Completes the upload only if no object has its key, and says whether it did.
    pub async fn complete_new_upload(&self, upload: &Upload) -> Result<bool> {
        let creator = Self::connect(&self.name, Purpose::Creating, Some(self.client.credentials().clone()))?;
        let complete = |path| async move {
            match creator.complete(path, upload).await {
                Err(cause) if has_status(&cause, "412") || has_status(&cause, "409") => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        self.ask("write", &upload.key, complete).await
    }

    async fn complete(&self, path: Path, upload: &Upload) -> object_store::Result<Option<String>> {
        let parts = upload.tags.iter().map(|tag| PartId { content_id: tag.clone() }).collect();
        Ok(self.client.complete_multipart(&path, &upload.id, parts).await?.e_tag)
    }

    pub async fn abort_upload(&self, key: &str, id: String) -> Result<()> {
        self.ask("discard", key, |path| async move { self.client.abort_multipart(&path, &id).await }).await
    }
}

impl Entry {
    /// Consoles and Hadoop mark a folder with an empty object, whose last `/` the library drops.
    /// An empty file that is taken for one had no rows to lose.
    fn is_folder(&self) -> bool {
        let name = self.key.rsplit('/').next().unwrap_or_default();
        self.size == 0
            && !name.starts_with("part-")
            && name != "_SUCCESS"
            && (name.contains('=') || !name.contains('.'))
    }
}

fn found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
