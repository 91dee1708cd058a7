//! Writing files and holding folders, so that nothing of anybody's is lost.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use rollproof_scenario::Mistakes;

const EARLIER: &str = "earlier-";

/// Keeps other processes out of a folder, until it is dropped or this process ends.
pub struct FolderLock {
    _folder: File,
}

impl FolderLock {
    /// Makes the folder if need be.
    pub fn take(path: &Path) -> Result<Self> {
        let folder = fs::create_dir_all(path).and_then(|()| File::open(path));
        let folder = folder.with_context(|| format!("cannot write to {}", path.display()))?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => Err(occupied(path, "is in use by another rollproof").into()),
            // Some network file systems cannot lock a folder.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { _folder: folder }),
        }
    }
}

pub fn occupied(path: &Path, why: &str) -> Mistakes {
    Mistakes::one(format!("{} {why}\n  help: choose another folder for --out", path.display()))
}

pub fn check_is_no_file(path: &Path) -> Result<(), Mistakes> {
    let file = path.ancestors().find(|part| part.exists()).filter(|part| !part.is_dir());
    file.map_or(Ok(()), |file| Err(occupied(file, "is not a folder")))
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// A link counts, wherever it leads.
pub fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Moves those of `names` that are there to a new `earlier-N`, in that order.
pub fn set_aside(folder: &Path, names: &[&str]) -> Result<()> {
    let present: Vec<_> = names.iter().filter(|name| is_there(&folder.join(name))).collect();
    if present.is_empty() {
        return Ok(());
    }
    let aside = earlier_folders(folder).find(|path| !is_there(path)).context("too many earlier results")?;
    fs::create_dir(&aside)?;
    present.into_iter().try_for_each(|name| fs::rename(folder.join(name), aside.join(name)))?;
    tracing::info!("moved the earlier results to {}", aside.display());
    Ok(())
}

/// Without end, whether or not they are there.
pub fn earlier_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    (1..=u32::MAX).map(|number| folder.join(format!("{EARLIER}{number}")))
}

pub fn is_set_aside(path: &Path) -> bool {
    let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(EARLIER));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

pub fn draft_in(folder: &Path) -> Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?)
}

/// Whole or not at all, and never through a link.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut draft = draft_in(path.parent().context("it is in no folder")?)?;
        draft.write_all(text.as_bytes())?;
        anyhow::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write_file(path, &(serde_json::to_string_pretty(value)? + "\n"))
}
