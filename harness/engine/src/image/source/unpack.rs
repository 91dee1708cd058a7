//! Reads programs out of archives, without writing anything to disk.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bzip2::read::BzDecoder;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// The program itself.
    Binary,
    Conda,
    Deb,
    /// conda's older format.
    TarBz2,
    /// The own releases of etcd and containerd.
    TarGz,
    /// Vault's.
    Zip,
}

/// Takes a program's name, size and contents.
pub type Visit<'a> = dyn FnMut(&str, u64, &mut dyn Read) -> Result<()> + 'a;

pub fn programs(path: &Path, format: Format, visit: &mut Visit<'_>) -> Result<()> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(1 << 16, file);
    match format {
        Format::Binary => visit(&path.file_name().unwrap_or_default().to_string_lossy(), size, &mut reader),
        Format::Conda => in_conda(reader, visit),
        Format::Deb => in_deb(path, visit),
        Format::TarBz2 => in_tar(tar::Archive::new(BzDecoder::new(reader)), in_bin, visit),
        Format::TarGz => in_tar(tar::Archive::new(GzDecoder::new(reader)), in_top_folder, visit),
        Format::Zip => in_zip(reader, visit),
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

fn in_zip(reader: BufReader<File>, visit: &mut Visit<'_>) -> Result<()> {
    let mut zip = ZipArchive::new(reader)?;
    for index in 0..zip.len() {
        let mut file = zip.by_index(index)?;
        let name = file.name()?.into_owned();
        visit(&name, file.size(), &mut file)?;
    }
    Ok(())
}

/// A zip of two tarballs: `info-*` describes the package, and `pkg-*` has its files.
fn in_conda(reader: BufReader<File>, visit: &mut Visit<'_>) -> Result<()> {
    let mut zip = ZipArchive::new(reader)?;
    let name = zip.file_names().flatten().find(|name| name.starts_with("pkg-") && name.ends_with(".tar.zst"));
    let name = name.context("the package has no pkg-*.tar.zst")?.into_owned();
    in_tar(tar::Archive::new(zstd::Decoder::new(zip.by_name(&name)?)?), in_bin, visit)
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

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use zip::write::{SimpleFileOptions, ZipWriter};

    use super::*;

    fn tarball(contents: &str) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["etc/etcd", "bin/etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            tar.append_data(&mut header, path, contents.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap()
    }

    /// Each member's files hold its name.
    fn conda(members: &[&str]) -> Vec<u8> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for name in members {
            zip.start_file(format!("{name}-etcd.tar.zst"), SimpleFileOptions::default()).unwrap();
            zip.write_all(&zstd::encode_all(&*tarball(name), 1).unwrap()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    fn tar_bz2() -> Vec<u8> {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(&tarball("pkg")).unwrap();
        encoder.finish().unwrap()
    }

    fn unpacked(archive: &[u8], format: Format) -> Result<Vec<String>> {
        let (file, mut found) = (tempfile::NamedTempFile::new()?, Vec::new());
        std::fs::write(&file, archive)?;
        programs(file.path(), format, &mut |name, _, contents| {
            found.push(format!("{name}: {}", std::io::read_to_string(contents)?));
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn both_conda_formats_give_their_programs_and_no_other_file() {
        assert_eq!(unpacked(&conda(&["info", "pkg"]), Format::Conda).unwrap(), ["etcd: pkg"]);
        assert_eq!(unpacked(&tar_bz2(), Format::TarBz2).unwrap(), ["etcd: pkg"]);
    }

    #[test]
    fn a_bad_archive_is_an_error() {
        assert!(unpacked(&conda(&["info"]), Format::Conda).unwrap_err().to_string().contains("no pkg-"));
        for (whole, format) in [(conda(&["pkg"]), Format::Conda), (tar_bz2(), Format::TarBz2)] {
            assert!(unpacked(&whole[..whole.len() / 2], format).is_err(), "{format:?}");
            assert!(unpacked(b"not an archive", format).is_err(), "{format:?}");
        }
    }
}
