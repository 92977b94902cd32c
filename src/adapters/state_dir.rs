//! The state directory: the lock, this daemon's id, and its copies of `current.yml`.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use crate::model::{InstanceId, RequestId, RestoreOrder};
use crate::ports::{Bytes, Slot, Store};
use crate::wire::Pki;

const PAUSE_FILE: &str = "paused";
const ORDER_FILE: &str = "restore/order.json";
const SET_ASIDE: &str = "earlier.json";

#[derive(Debug, thiserror::Error)]
#[error("another orbkeeper is using {}; stop it first", .0.display())]
pub struct InUse(PathBuf);

pub struct StateDir {
    path: PathBuf,
    /// The kernel lets go of it when the process dies, however that happens.
    _lock: Option<File>,
}

impl StateDir {
    pub fn lock(path: &Path) -> Result<Self> {
        let context = || format!("cannot use the state directory {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(context)?;
        let unlocked = Self::visit(path)?;
        let lock = File::create(path.join("lock")).with_context(context)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { _lock: Some(lock), ..unlocked }),
            Err(TryLockError::WouldBlock) => bail!(InUse(path.into())),
            Err(TryLockError::Error(error)) => Err(error).with_context(context),
        }
    }

    /// For leaving files there while the daemon may run.
    pub fn visit(path: &Path) -> Result<Self> {
        let context = || format!("cannot use the state directory {}", path.display());
        // Files that root leaves here would stop the service.
        let (owner, us) =
            (fs::metadata(path).with_context(context)?.uid(), fs::metadata("/proc/self"));
        if owner != 0 && us.is_ok_and(|us| us.uid() == 0) {
            bail!("{} belongs to another user; run this with `sudo -u orbkeeper`", path.display());
        }
        Ok(Self::peek(path))
    }

    /// For reading while the daemon runs.
    pub fn peek(path: &Path) -> Self {
        Self { path: path.into(), _lock: None }
    }

    pub fn instance(&self) -> Result<InstanceId> {
        let id = match self.read("instance")? {
            Some(id) => id,
            None => {
                let id = random_id();
                self.write("instance", &id)?;
                id
            }
        };
        id.trim().parse().map_err(|why| anyhow!("{}/instance: {why}", self.path.display()))
    }

    pub fn mirror(&self) -> PathBuf {
        self.path.join("mirror")
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    /// Emptied of what an earlier run left there.
    pub fn fresh_scratch(&self) -> Result<PathBuf> {
        let path = self.scratch();
        match fs::remove_dir_all(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot empty {}", path.display()))
            }
            _ => Ok(path),
        }
    }

    pub fn snapshots(&self) -> PathBuf {
        self.path.join("etcd-snapshots")
    }

    /// The order comes last, so the daemon never finds one without its backup. An earlier one is
    /// set aside until this one is over: it may be under way, and hold the only copy of the keys.
    pub fn order_restore(&self, order: &RestoreOrder, pki: &Pki, snapshot: &Path) -> Result<()> {
        let folder = restore_folder(&order.request);
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.join(&folder))?;
        fs::rename(snapshot, self.path.join(&folder).join("etcd.db"))?;
        self.write(&format!("{folder}/pki.json"), &serde_json::to_string(pki)?)?;
        if let Some(earlier) = self.restore_order() {
            self.write_order(&format!("{folder}/{SET_ASIDE}"), &earlier.lapsed())?;
        }
        self.write_order(ORDER_FILE, order)
    }

    /// It can no longer begin. One that has begun keeps its backup, and goes on.
    pub fn let_restore_lapse(&self, request: &RequestId) -> Result<()> {
        let order = self.restore_order().filter(|order| order.request == *request);
        order.map_or(Ok(()), |order| self.write_order(ORDER_FILE, &order.lapsed()))
    }

    fn write_order(&self, name: &str, order: &RestoreOrder) -> Result<()> {
        self.write(name, &serde_json::to_string(order)?)
    }

    /// Needs no lock: the daemon only ever looks whether the file is there.
    pub fn set_paused(&self, is_paused: bool) -> Result<()> {
        let path = self.path.join(PAUSE_FILE);
        match is_paused {
            true => self.write(PAUSE_FILE, ""),
            false if !self.is_paused() => Ok(()),
            false => {
                fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
            }
        }
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        let path = self.path.join(name);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.new")));
        let write = || {
            let mut file = create_private(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

fn restore_folder(request: &RequestId) -> String {
    format!("restore/for-{request}")
}

fn file_of(slot: Slot) -> &'static str {
    match slot {
        Slot::Confirmed => "current.yml",
        Slot::Attempted => "attempted.yml",
    }
}

impl Store for StateDir {
    fn load(&self, slot: Slot) -> Result<Option<String>> {
        self.read(file_of(slot))
    }

    fn save(&self, slot: Slot, text: &str) -> Result<()> {
        self.write(file_of(slot), text)
    }

    fn is_paused(&self) -> bool {
        self.path.join(PAUSE_FILE).try_exists().unwrap_or(true)
    }

    fn restore_order(&self) -> Option<RestoreOrder> {
        serde_json::from_str(&self.read(ORDER_FILE).ok()??).ok()
    }

    fn open_restore(&self, request: &RequestId) -> Result<(Pki, Bytes)> {
        let folder = restore_folder(request);
        let pki =
            self.read(&format!("{folder}/pki.json"))?.and_then(|it| serde_json::from_str(&it).ok());
        let pki =
            pki.context("the backup is not on this bastion; run `orbkeeper etcd restore` again")?;
        let snapshot = File::open(self.path.join(folder).join("etcd.db"))?;
        Ok((pki, Box::new(tokio::fs::File::from_std(snapshot))))
    }

    fn clear_restore(&self, request: &RequestId) {
        if self.restore_order().is_none_or(|order| order.request != *request) {
            return;
        }
        let (folder, order) = (self.path.join(restore_folder(request)), self.path.join(ORDER_FILE));
        let is_gone = |outcome: std::io::Result<()>| {
            outcome.err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
        };
        // What fails to go is tried again for as long as the order is there.
        if ["etcd.db", "pki.json"].iter().all(|file| is_gone(fs::remove_file(folder.join(file)))) {
            let earlier = folder.join(SET_ASIDE);
            let cleared =
                if earlier.exists() { fs::rename(earlier, order) } else { fs::remove_file(order) };
            let _ = cleared.and_then(|()| fs::remove_dir_all(folder));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Series;
    use crate::wire::Digest;

    #[test]
    fn a_second_daemon_cannot_share_the_directory() {
        let folder = tempfile::tempdir().unwrap();
        let _first = StateDir::lock(folder.path()).unwrap();
        let refusal = StateDir::lock(folder.path()).err().unwrap();
        assert!(refusal.to_string().contains("another orbkeeper"), "{refusal}");
    }

    #[test]
    fn a_pause_reaches_the_daemon_that_holds_the_lock_and_can_be_ended_twice() {
        let folder = tempfile::tempdir().unwrap();
        let daemon = StateDir::lock(folder.path()).unwrap();
        for is_paused in [true, true, false, false] {
            StateDir::peek(folder.path()).set_paused(is_paused).unwrap();
            assert_eq!(daemon.is_paused(), is_paused);
        }
    }

    #[test]
    fn an_older_restore_order_keeps_its_backup_under_a_newer_and_can_no_longer_begin() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::lock(folder.path()).unwrap();
        let [first, second] = ["first", "second"].map(|name| {
            let series = Series { cluster: name.parse().unwrap(), ca_hash: Digest::of("") };
            let (request, expires) = (name.parse().unwrap(), jiff::Timestamp::MAX);
            let order = RestoreOrder { request, backup: name.into(), series, epoch: 1, expires };
            fs::write(folder.path().join("db"), name).unwrap();
            state.order_restore(&order, &Pki::new(), &folder.path().join("db")).unwrap();
            order
        });
        state.clear_restore(&first.request);
        state.let_restore_lapse(&first.request).unwrap();
        assert_eq!(state.restore_order().as_ref(), Some(&second));
        state.let_restore_lapse(&second.request).unwrap();
        assert_eq!(state.restore_order(), Some(second.clone().lapsed()));
        assert!(state.open_restore(&second.request).is_ok());

        state.clear_restore(&second.request);
        assert!(state.open_restore(&second.request).is_err());
        assert!(state.open_restore(&first.request).is_ok());
        assert_eq!(state.restore_order(), Some(first.clone().lapsed()));

        state.clear_restore(&first.request);
        assert_eq!(fs::read_dir(folder.path().join("restore")).unwrap().count(), 0);
    }

    #[test]
    fn a_directory_of_format_v1_opens_whole() {
        let state = StateDir::peek(Path::new("tests/fixtures/v1/state"));
        assert_eq!(state.instance().unwrap().to_string(), "7731a0359aa2af88");
        assert!(state.is_paused());
        for slot in [Slot::Confirmed, Slot::Attempted] {
            let current = crate::current::parse(&state.load(slot).unwrap().unwrap()).unwrap();
            assert_eq!(current.records.serial, 42);
        }
        let order = state.restore_order().unwrap();
        assert_eq!((order.epoch, order.series.ca_hash), (2, Digest::of("ours")));
        let (pki, _) = state.open_restore(&order.request).unwrap();
        assert_eq!(pki["etcd/ca.key"].expose(), "a private key");
    }

    #[test]
    fn the_id_and_the_records_outlive_the_process() {
        let folder = tempfile::tempdir().unwrap();
        let first = StateDir::lock(folder.path()).unwrap();
        first.save(Slot::Confirmed, "text").unwrap();
        let id = first.instance().unwrap();

        let later = StateDir::peek(folder.path());
        assert_eq!(later.instance().unwrap(), id);
        assert_eq!(later.load(Slot::Confirmed).unwrap().as_deref(), Some("text"));
        assert_eq!(later.load(Slot::Attempted).unwrap(), None);
    }
}
