//! Backups in a folder and on a real S3 server, and the files that earlier releases wrote.
#![expect(deprecated, reason = "X25519 is what most age keys are")]

mod real_tools;

use std::fs;

use age::secrecy::ExposeSecret;
use sha2::Sha256;
use tempfile::TempDir;

use super::*;
use crate::wire::{Digest, Secret};

struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        site.new_key("key");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn new_key(&self, name: &str) -> String {
        let identity = age::x25519::Identity::generate();
        fs::write(self.path(name), identity.to_string().expose_secret()).unwrap();
        identity.to_public().to_string()
    }

    fn at(&self, place: Place, key: Option<&str>, recipients: &[String]) -> Backups {
        let key = AgeVault { key: key.map(|name| self.path(name)) };
        Backups::new(place, key, recipients.into(), self.path("scratch")).unwrap()
    }

    fn in_folder(&self, key: Option<&str>, recipients: &[String]) -> Backups {
        self.at(Place::Folder(self.path("shelf")), key, recipients)
    }
}

fn series(ca: &str) -> Series {
    Series { cluster: "prod".parse().unwrap(), ca_hash: Digest::of(ca) }
}

fn keys() -> Pki {
    [("etcd/ca.key".into(), Secret::new("a private key"))].into()
}

fn snapshot(content: &[u8]) -> Vec<u8> {
    [content, &<Sha256 as sha2::Digest>::digest(content)].concat()
}

async fn take(backups: &Backups, ca: &str, second: i64, file: &[u8]) -> Result<String> {
    let draft = Draft { began: Timestamp::from_second(second)?, ..backups.begin()? };
    fs::write(draft.snapshot(), file)?;
    backups.keep(draft, keys(), &series(ca), 2).await
}

async fn opened(backups: &Backups, name: &str) -> Result<(Vec<u8>, Option<Pki>)> {
    let (draft, pki) = backups.open(name, &series("ours")).await?;
    Ok((fs::read(draft.snapshot())?, pki))
}

/// What holds wherever they lie.
async fn expect_to_keep_the_newest(backups: &Backups, content: &[u8]) {
    assert_eq!(backups.newest(&series("ours")).await, None);
    let theirs = take(backups, "theirs", 1, &snapshot(b"other")).await.unwrap();
    take(backups, "ours", 10, &snapshot(b"first")).await.unwrap();
    let second = take(backups, "ours", 20, &snapshot(b"second")).await.unwrap();
    let third = take(backups, "ours", 30, &snapshot(content)).await.unwrap();
    let refusal = take(backups, "ours", 40, &snapshot(b"cut short")[1..]).await.unwrap_err();
    assert!(refusal.to_string().contains("checksum"), "{refusal}");

    let names = async |ca| {
        Vec::from_iter(backups.list(&series(ca)).await.unwrap().into_iter().map(|it| it.name))
    };
    assert_eq!(names("ours").await, [second, third.clone()]);
    assert_eq!(names("theirs").await, std::slice::from_ref(&theirs));
    assert_eq!(backups.newest(&series("ours")).await, Timestamp::from_second(30).ok());
    assert!(opened(backups, &third).await.unwrap() == (snapshot(content), Some(keys())));
    let refusal = opened(backups, &theirs).await.unwrap_err();
    assert!(refusal.to_string().contains("another cluster"), "{refusal}");
}

#[tokio::test]
async fn a_folder_keeps_the_newest_of_each_cluster_and_no_plain_text() {
    let site = Site::new();
    expect_to_keep_the_newest(&site.in_folder(Some("key"), &[]), b"a marker").await;
    for file in fs::read_dir(site.path("shelf")).unwrap() {
        let text = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!text.contains("a marker") && !text.contains("a private key"));
    }
    assert_eq!(fs::read_dir(site.path("scratch")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_recipients_key_opens_it_and_a_strangers_does_not() {
    let site = Site::new();
    let backups = site.in_folder(None, &[site.new_key("offline")]);
    let name = take(&backups, "ours", 1, &snapshot(b"data")).await.unwrap();
    assert!(opened(&site.in_folder(Some("offline"), &[]), &name).await.is_ok());
    let refusal = opened(&site.in_folder(Some("key"), &[]), &name).await.unwrap_err();
    assert!(refusal.to_string().contains("--key"), "{refusal}");
}

#[tokio::test]
async fn no_cut_and_no_flipped_bit_goes_unnoticed() {
    let site = Site::new();
    let backups = site.in_folder(Some("key"), &[]);
    let name = take(&backups, "ours", 1, &snapshot(b"data")).await.unwrap();
    let path = site.path("shelf").join(&name);
    let whole = fs::read(&path).unwrap();
    for place in (0..whole.len()).rev().step_by(whole.len() / 12) {
        let mut flipped = whole.clone();
        flipped[place] ^= 1;
        for damaged in [&flipped[..], &whole[..place]] {
            fs::write(&path, damaged).unwrap();
            assert!(opened(&backups, &name).await.is_err(), "at byte {place}");
        }
    }
}

#[tokio::test]
async fn without_a_key_the_snapshot_is_kept_bare_and_still_opens_with_one() {
    let site = Site::new();
    let name = take(&site.in_folder(None, &[]), "ours", 1, &snapshot(b"data")).await.unwrap();
    let later = site.in_folder(Some("key"), &[]);
    assert_eq!(later.list(&series("theirs")).await.unwrap(), []);
    let refusal = later.open(&name, &series("theirs")).await.err().unwrap();
    assert!(refusal.to_string().contains("another cluster"), "{refusal}");
    assert_eq!(opened(&later, &name).await.unwrap(), (snapshot(b"data"), None));
}

#[tokio::test]
async fn a_snapshot_named_by_its_time_alone_counts_in_the_state_directory_and_nowhere_else() {
    let (site, name) = (Site::new(), "2026-01-15T08:00:00Z.db");
    fs::create_dir(site.path("shelf")).unwrap();
    fs::write(site.path("shelf").join(name), snapshot(b"data")).unwrap();
    assert_eq!(site.in_folder(None, &[]).list(&series("ours")).await.unwrap(), []);

    let backups = site.at(Place::StateDir(site.path("shelf")), Some("key"), &[]);
    assert_eq!(backups.list(&series("ours")).await.unwrap()[0].name, name);
    assert_eq!(opened(&backups, name).await.unwrap(), (snapshot(b"data"), None));
}

#[tokio::test]
async fn a_backup_from_the_future_is_not_the_newest() {
    let site = Site::new();
    for second in [1, Timestamp::now().as_second() + 3600] {
        take(&site.in_folder(None, &[]), "ours", second, &snapshot(b"data")).await.unwrap();
    }
    let newest = site.in_folder(None, &[]).newest(&series("ours")).await;
    assert_eq!(newest, Timestamp::from_second(1).ok());
}

#[tokio::test]
async fn a_backup_of_format_v1_opens() {
    let stored = std::path::absolute("tests/fixtures/v1/backups").unwrap();
    let site = Site::new();
    let backups = site.at(Place::Folder(stored.clone()), stored.join("key").to_str(), &[]);
    let listed = backups.list(&series("ours")).await.unwrap();
    let contents = opened(&backups, &listed[0].name).await.unwrap();
    assert!(contents == (snapshot(b"a marker"), Some(keys())));
}
