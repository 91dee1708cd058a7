//! Reads programs out of archives, without writing anything to disk.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use rattler_package_streaming::{read, seek};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// The program itself.
    Binary,
    Conda,
    Deb,
    /// conda's older format.
    TarBz2,
    /// etcd's own release.
    TarGz,
}

/// Takes a program's name, size and contents.
pub type Visit<'a> = dyn FnMut(&str, u64, &mut dyn Read) -> Result<()> + 'a;

pub fn programs(path: &Path, format: Format, visit: &mut Visit<'_>) -> Result<()> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(1 << 16, file);
    match format {
        Format::Binary => visit(&path.file_name().unwrap_or_default().to_string_lossy(), size, &mut reader),
        Format::Conda => in_tar(seek::stream_conda_content(reader)?, in_bin, visit),
        Format::Deb => in_deb(path, visit),
        Format::TarBz2 => in_tar(read::stream_tar_bz2(reader), in_bin, visit),
        Format::TarGz => in_tar(tar::Archive::new(GzDecoder::new(reader)), in_top_folder, visit),
    }
}

/// The name alone is not enough: Debian also has `etc/default/etcd` and `etc/init.d/etcd`.
fn in_bin(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("bin"))
}

fn in_top_folder(path: &Path) -> bool {
    path.strip_prefix(".").unwrap_or(path).components().count() == 2
}

fn in_tar(mut archive: tar::Archive<impl Read>, is_program: fn(&Path) -> bool, visit: &mut Visit<'_>) -> Result<()> {
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_file() && is_program(&path) {
            visit(&path.file_name().unwrap_or_default().to_string_lossy(), entry.size(), &mut entry)?;
        }
    }
    Ok(())
}

fn in_deb(path: &Path, visit: &mut Visit<'_>) -> Result<()> {
    let mut command = Command::new("dpkg-deb");
    command.arg("--fsys-tarfile").arg(path).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().context("cannot run dpkg-deb; install dpkg")?;
    // Closing the pipe, as this does on any error, ends the child.
    let visited = child.stdout.take().context("dpkg-deb has no output").and_then(|mut tar| {
        in_tar(tar::Archive::new(&mut tar), in_bin, visit)?;
        Ok(std::io::copy(&mut tar, &mut std::io::sink())?)
    });
    let status = child.wait()?;
    visited?;
    ensure!(status.success(), "dpkg-deb failed ({status})");
    Ok(())
}
