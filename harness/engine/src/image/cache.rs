//! The per-user cache folder, and the locks by which runs share it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

/// Long enough for another run to finish a slow download or an image build.
const LOCK_DEADLINE: Duration = Duration::from_secs(60 * 60);
const LOCK_POLL: Duration = Duration::from_millis(50);
const WHOLE: &str = "the-cache";

/// `ROLLPROOF_CACHE`, else `rollproof` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    match std::env::var_os("ROLLPROOF_CACHE").filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path).context("cannot resolve ROLLPROOF_CACHE; give it as an absolute path"),
        None => dirs::cache_dir()
            .map(|folder| folder.join("rollproof"))
            .context("this user has no cache folder; set ROLLPROOF_CACHE to a folder that you can write to"),
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

/// Held until it is dropped or the process ends, however it ends.
#[must_use]
pub struct Lock {
    _file: File,
}

impl Cache {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// A folder in the cache, created if need be.
    pub fn folder(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.root.join(relative);
        fs::create_dir_all(&path).with_context(|| cannot_write(&path))?;
        Ok(path)
    }

    fn lock_file(&self, name: &str) -> Result<(File, PathBuf)> {
        let path = self.folder("locks")?.join(name);
        let file = File::options().create(true).append(true).read(true).open(&path);
        Ok((file.with_context(|| cannot_write(&path))?, path))
    }

    /// Keeps the cache from being pruned. Any number of runs can hold this.
    pub async fn lock_shared(&self) -> Result<Lock> {
        self.wait_for(WHOLE, File::try_lock_shared).await
    }

    /// `None` while anybody has a [`Self::lock_shared`].
    pub fn try_lock_exclusive(&self) -> Result<Option<Lock>> {
        let (file, path) = self.lock_file(WHOLE)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot_lock(&path, &error)),
        }
    }

    pub async fn lock(&self, name: &str) -> Result<Lock> {
        self.wait_for(name, File::try_lock).await
    }

    /// Polls, because a thread that is blocked on a lock cannot be cancelled.
    async fn wait_for(&self, name: &str, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<Lock> {
        let (file, path) = self.lock_file(name)?;
        let began = Instant::now();
        let mut announced = false;
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(cannot_lock(&path, &error)),
            }
            if began.elapsed() > LOCK_DEADLINE {
                bail!(
                    "another run has held {} for over {}; end that run and try again",
                    path.display(),
                    humantime::format_duration(LOCK_DEADLINE)
                );
            }
            if !std::mem::replace(&mut announced, true) {
                tracing::info!("waiting for another run to finish with {name}");
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
}

fn cannot_lock(path: &Path, error: &std::io::Error) -> anyhow::Error {
    anyhow!("cannot lock {}: {error}; set ROLLPROOF_CACHE to a folder on a local disk", path.display())
}

/// Where a file grows until it is whole. The name is fixed, so that interrupted runs leave at most one.
pub fn part_of(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (free some space, or set ROLLPROOF_CACHE to a folder you can write to)", path.display())
}
