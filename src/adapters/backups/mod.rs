//! Backups: a verified etcd snapshot with the cluster's keys, encrypted, and kept by count.

mod archive;
mod folder;
mod s3;
#[cfg(test)]
#[path = "../../../tests/backups/mod.rs"]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::scratch::Scratch;
use super::vault::{self, AgeVault};
use crate::model::Series;
use crate::wire::Pki;
pub use s3::S3Settings;

const SEALED: &str = ".tar.age";
/// The snapshot alone, for a bastion that has no key to encrypt to.
const BARE: &str = ".db";
const TIME: &str = "%Y%m%dT%H%M%S%z";
/// How late the daemon learns of a backup that someone else has taken or removed.
const RECHECK: Duration = Duration::from_secs(5 * 60);
const GLANCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Folder(PathBuf),
    /// Its bare snapshots may be named by their time alone.
    StateDir(PathBuf),
    S3(S3Settings),
}

/// Files by name. One that is put appears whole or not at all.
#[async_trait]
trait Shelf: Send + Sync {
    /// With their sizes.
    async fn list(&self) -> Result<Vec<(String, u64)>>;
    async fn put(&self, name: &str, file: &Path) -> Result<()>;
    async fn get(&self, name: &str, to: &Path) -> Result<()>;
    async fn delete(&self, name: &str) -> Result<()>;
}

pub struct Backups {
    shelf: Box<dyn Shelf>,
    /// Nothing else puts files there.
    is_private: bool,
    key: AgeVault,
    recipients: Vec<String>,
    scratch: PathBuf,
    newest: Mutex<Option<Newest>>,
}

struct Newest {
    series: Series,
    checked: Instant,
    taken: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub taken: Timestamp,
    pub name: String,
    pub bytes: u64,
}

/// A snapshot on the bastion's disk, which goes when this is dropped.
pub struct Draft {
    folder: Scratch,
    began: Timestamp,
}

impl Draft {
    pub fn snapshot(&self) -> PathBuf {
        self.folder.path().join("etcd.db")
    }

    fn archive(&self) -> PathBuf {
        self.folder.path().join("archive")
    }
}

impl Backups {
    /// They are encrypted to the key, if there is one, and to the recipients.
    pub fn new(
        place: Place,
        key: AgeVault,
        recipients: Vec<String>,
        scratch: PathBuf,
    ) -> Result<Self> {
        let is_private = matches!(place, Place::StateDir(_));
        let shelf: Box<dyn Shelf> = match place {
            Place::Folder(path) | Place::StateDir(path) => Box::new(folder::Folder(path)),
            Place::S3(settings) => Box::new(s3::S3::new(settings)?),
        };
        Ok(Self { shelf, is_private, key, recipients, scratch, newest: Mutex::default() })
    }

    /// The oldest first. Any other file is somebody else's.
    pub async fn list(&self, series: &Series) -> Result<Vec<Entry>> {
        let entry = |(name, bytes): (String, u64)| {
            Some(Entry { taken: self.time_in(&name, series)?, name, bytes })
        };
        let mut entries: Vec<_> = self.shelf.list().await?.into_iter().filter_map(entry).collect();
        entries.sort();
        Ok(entries)
    }

    fn time_in(&self, name: &str, series: &Series) -> Option<Timestamp> {
        let stem = name.strip_suffix(SEALED).or(name.strip_suffix(BARE))?;
        match stem.strip_prefix(&prefix(series)) {
            Some(time) => time_of(time),
            None => stem.parse().ok().filter(|_| self.is_private),
        }
    }

    /// One that a wrong clock has dated ahead would count as fresh until then.
    pub async fn latest(&self, series: &Series) -> Result<Option<Entry>> {
        Ok(self.list(series).await?.into_iter().rfind(|entry| entry.taken <= Timestamp::now()))
    }

    /// Storage that does not answer leaves it as it was last known.
    pub async fn newest(&self, series: &Series) -> Option<Timestamp> {
        let mut held = self.newest.lock().await;
        let known = held.as_ref().filter(|it| it.series == *series);
        let earlier = known.and_then(|it| it.taken);
        if known.is_some_and(|it| it.checked.elapsed() < RECHECK) {
            return earlier;
        }
        let taken = match timeout(GLANCE, self.latest(series)).await {
            Ok(Ok(latest)) => latest.map(|entry| entry.taken),
            Ok(Err(_)) | Err(_) => earlier,
        };
        *held = Some(Newest { series: series.clone(), checked: Instant::now(), taken });
        taken
    }

    pub fn begin(&self) -> Result<Draft> {
        let began = Timestamp::from_second(Timestamp::now().as_second())?;
        Ok(Draft { folder: Scratch::under(&self.scratch)?, began })
    }

    /// Older backups go only once this one is seen to be there. Returns its name.
    pub async fn keep(
        &self,
        draft: Draft,
        pki: Pki,
        series: &Series,
        count: usize,
    ) -> Result<String> {
        let (name, file) = self.seal(&draft, pki, series).await?;
        self.shelf.put(&name, &file).await?;
        let (entries, bytes) = (self.list(series).await?, std::fs::metadata(&file)?.len());
        let is_there = entries.iter().any(|entry| entry.name == name && entry.bytes == bytes);
        ensure!(is_there, "the storage took the backup, and does not list it whole");
        let taken = Some(draft.began);
        *self.newest.lock().await =
            Some(Newest { series: series.clone(), checked: Instant::now(), taken });

        let others = entries.iter().rev().filter(|entry| entry.name != name);
        for entry in others.skip(count.saturating_sub(1)) {
            // Storage that allows no deletion must not hold up what waits for the backup.
            if let Err(error) = self.shelf.delete(&entry.name).await {
                tracing::warn!("cannot remove the old backup {}: {error:#}", entry.name);
                break;
            }
        }
        Ok(name)
    }

    async fn seal(&self, draft: &Draft, pki: Pki, series: &Series) -> Result<(String, PathBuf)> {
        let mut recipients =
            self.recipients.iter().map(|it| vault::recipient(it)).collect::<Result<Vec<_>>>()?;
        if self.key.key.is_some() {
            recipients.extend(self.key.recipients()?);
        }
        let (snapshot, file, began, series) =
            (draft.snapshot(), draft.archive(), draft.began, series.clone());
        blocking(move || {
            archive::verify(&snapshot)?;
            let stem = format!("{}{}Z", prefix(&series), began.strftime("%Y%m%dT%H%M%S"));
            if recipients.is_empty() {
                return Ok((stem + BARE, snapshot));
            }
            archive::pack((series, &pki, &snapshot), &recipients, &file)?;
            Ok((stem + SEALED, file))
        })
        .await
    }

    /// Fetches, decrypts and verifies a backup of this cluster. A bare snapshot has no keys.
    pub async fn open(&self, name: &str, series: &Series) -> Result<(Draft, Option<Pki>)> {
        let draft = self.begin()?;
        let (snapshot, file) = (draft.snapshot(), draft.archive());
        if let Some(stem) = name.strip_suffix(BARE) {
            // Only its name can tell, and a snapshot that was made by other means may have any.
            let is_foreign = is_of_a_series(stem) && self.time_in(name, series).is_none();
            ensure!(!is_foreign, "by its name, the snapshot is of another cluster");
            self.shelf.get(name, &snapshot).await?;
            blocking(move || archive::verify(&snapshot)).await?;
            return Ok((draft, None));
        }
        let identities = self.key.identities()?;
        self.shelf.get(name, &file).await?;
        let (found, pki) = blocking(move || archive::unpack(&file, &identities, &snapshot)).await?;
        ensure!(found == *series, "the backup is of another cluster, named {}", found.cluster);
        Ok((draft, Some(pki)))
    }
}

fn prefix(Series { cluster, ca_hash }: &Series) -> String {
    format!("{cluster}-{:.8}-", ca_hash.to_string())
}

fn time_of(text: &str) -> Option<Timestamp> {
    Timestamp::strptime(TIME, text.replace('Z', "+0000")).ok()
}

fn is_of_a_series(stem: &str) -> bool {
    let is_hash = |it: &str| it.len() == 8 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut parts = stem.rsplit('-');
    parts.next().and_then(time_of).is_some() && parts.next().is_some_and(is_hash)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
