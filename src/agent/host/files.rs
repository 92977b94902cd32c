//! Managed files: checked before they are written, and restored when they leave the spec.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::agent::disk::{self, Draft};
use crate::agent::program::{Program, minutes};
use crate::agent::state::State;
use crate::wire::{Checker, File, TRUST_FOLDER};

/// What was at a path before we took it over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Original {
    Absent,
    Link(PathBuf),
    File { base64: String, mode: u32, owner: u32, group: u32 },
}

pub fn validate(file: &File) -> Result<()> {
    ensure!(Path::new(&file.path).is_absolute(), "`{}` is not an absolute path", file.path);
    Ok(())
}

pub fn apply(state: &mut State, files: &[File], leaving: &BTreeSet<String>) -> Result<()> {
    for file in files {
        if !state.originals.files.contains_key(&file.path) {
            let original = Original::capture(Path::new(&file.path))?;
            state.originals.files.insert(file.path.clone(), original);
        }
        if drift(file).is_some() {
            announce(state, &file.path)?;
            write(file)?;
        }
    }
    for path in leaving {
        if let Some(original) = state.originals.files.get(path).cloned() {
            announce(state, path)?;
            original.restore(Path::new(path)).with_context(|| format!("cannot restore {path}"))?;
            state.originals.files.remove(path);
        }
    }
    state.save()
}

pub fn drift(file: &File) -> Option<String> {
    let path = Path::new(&file.path);
    let difference = match disk::read(path) {
        Err(_) => "is unreadable",
        Ok(None) => "is missing",
        Ok(Some(content)) if content != file.content.as_bytes() => "was changed",
        Ok(Some(_)) if fs::metadata(path).is_ok_and(|found| mode(&found) == file.mode) => {
            return None;
        }
        Ok(Some(_)) => "has other permissions",
    };
    Some(format!("file {} {difference}", file.path))
}

/// Saves what is needed to finish or undo a change, before it is made.
fn announce(state: &mut State, path: &str) -> Result<()> {
    state.daemon_reload |= is_systemds(path);
    state.trust_update |= path.starts_with(TRUST_FOLDER);
    state.save()
}

/// Whether writing it is all that it takes, with no program to run before or after.
pub fn stands_alone(file: &File) -> bool {
    file.check.is_none() && !is_systemds(&file.path) && !file.path.starts_with(TRUST_FOLDER)
}

fn is_systemds(path: &str) -> bool {
    path.contains("/systemd/system/")
}

pub fn write(file: &File) -> Result<()> {
    let draft = Draft::new(Path::new(&file.path), file.content.as_bytes(), file.mode)?;
    if let Some(checker) = file.check {
        let (program, flag) = match checker {
            Checker::Nftables => ("nft", "-c"),
            Checker::Haproxy => ("haproxy", "-c"),
            Checker::Keepalived => ("keepalived", "--config-test"),
        };
        let check = Program::new(program).args([flag, "-f"]).arg(draft.path()).within(minutes(1));
        check.run().map_err(|error| {
            let cause = format!("{error:#}").replace(&*draft.path().to_string_lossy(), &file.path);
            anyhow!("the new {} was rejected: {cause}", file.path)
        })?;
    }
    draft.commit()
}

fn mode(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

impl Original {
    fn capture(path: &Path) -> Result<Self> {
        let Some(metadata) = disk::found(path, fs::symlink_metadata(path))? else {
            return Ok(Self::Absent);
        };
        if metadata.is_symlink() {
            return Ok(Self::Link(fs::read_link(path)?));
        }
        ensure!(metadata.is_file(), "{} exists and is not a file", path.display());
        let base64 = BASE64_STANDARD.encode(disk::read(path)?.unwrap_or_default());
        Ok(Self::File {
            base64,
            mode: mode(&metadata),
            owner: metadata.uid(),
            group: metadata.gid(),
        })
    }

    fn restore(&self, path: &Path) -> Result<()> {
        match self {
            Self::Absent => disk::remove(path),
            Self::Link(target) => {
                disk::remove(path)?;
                Ok(symlink(target, path)?)
            }
            Self::File { base64, mode, owner, group } => {
                let draft = Draft::new(path, BASE64_STANDARD.decode(base64)?.as_slice(), *mode)?;
                chown(draft.path(), Some(*owner), Some(*group))?;
                draft.commit()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ours(path: &Path) -> File {
        File { path: path.display().to_string(), content: "ours".into(), mode: 0o644, check: None }
    }

    #[test]
    fn whatever_was_there_comes_back() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, absent] = ["file", "link", "absent"].map(|name| folder.path().join(name));
        disk::write(&file, b"\xff theirs", 0o640).unwrap();
        symlink(&file, &link).unwrap();
        for path in [link, absent, file] {
            let original = Original::capture(&path).unwrap();
            write(&ours(&path)).unwrap();
            assert_ne!(Original::capture(&path).unwrap(), original);
            original.restore(&path).unwrap();
            assert_eq!(Original::capture(&path).unwrap(), original);
        }
    }

    #[test]
    fn drift_says_what_happened_to_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = ours(&folder.path().join("config"));
        assert!(drift(&file).unwrap().ends_with("is missing"));
        disk::write(&file.path, "theirs", 0o644).unwrap();
        assert!(drift(&file).unwrap().ends_with("was changed"));
        disk::write(&file.path, "ours", 0o666).unwrap();
        assert!(drift(&file).unwrap().ends_with("has other permissions"));
        write(&file).unwrap();
        assert_eq!(drift(&file), None);
    }
}
