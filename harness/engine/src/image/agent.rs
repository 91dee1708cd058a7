//! This very executable, with its loader and libraries, so that it runs in any image.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checksum::short_digest;
use super::upload::Contents;
use super::volume::{CacheEntry, fingerprint};

/// Opens the running program even after a rebuild has replaced it on disk.
const EXECUTABLE: &str = "/proc/self/exe";
const MAPS: &str = "/proc/self/maps";
const NAME: &str = "rollproof";

#[derive(Clone)]
pub struct Agent {
    pub entry: CacheEntry,
    /// With the loader. Empty for a static executable.
    libraries: BTreeSet<PathBuf>,
}

impl Agent {
    pub fn of_this_process() -> Result<Self> {
        let unreadable = |path| format!("cannot read {path}; rollproof runs itself in each node, so it needs Linux");
        let executable = fs::metadata(EXECUTABLE).with_context(|| unreadable(EXECUTABLE))?;
        let maps = fs::read(MAPS).with_context(|| unreadable(MAPS))?;
        let libraries = libraries_in(&String::from_utf8_lossy(&maps));
        // The command line names the loader, so a volume with another loader will not do.
        let loader = loader_among(&libraries).unwrap_or_default();
        let entry = CacheEntry::new("agent".to_owned(), &short_digest([fingerprint(&executable), loader]));
        Ok(Self { entry, libraries })
    }

    pub fn command(&self) -> Vec<String> {
        let mount = &self.entry.volume.mount;
        let executable = format!("{mount}/{NAME}");
        match loader_among(&self.libraries) {
            Some(loader) => vec![format!("{mount}/{loader}"), "--library-path".to_owned(), mount.clone(), executable],
            None => vec![executable],
        }
    }

    pub fn write(&self, contents: &mut Contents<impl Write>) -> Result<()> {
        contents.add_file(NAME, Path::new(EXECUTABLE))?;
        for library in &self.libraries {
            let name = name_of(library);
            contents.add_file(&name, library)?;
            for alias in links_to(library) {
                contents.add_alias(&alias, &name)?;
            }
        }
        Ok(())
    }
}

fn libraries_in(maps: &str) -> BTreeSet<PathBuf> {
    let code = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|access| access.contains('x')));
    code.filter_map(|line| line.get(line.find('/')?..))
        .map(|path| PathBuf::from(path.strip_suffix(" (deleted)").unwrap_or(path)))
        .filter(|path| name_of(path).split('.').skip(1).any(|part| part == "so"))
        .collect()
}

fn loader_among(libraries: &BTreeSet<PathBuf>) -> Option<String> {
    libraries.iter().map(|library| name_of(library)).find(|name| name.starts_with("ld-") || name.starts_with("ld64."))
}

/// The kernel reports `libz.so.1.3`, but the loader looks for the link beside it, `libz.so.1`.
fn links_to(library: &Path) -> Vec<String> {
    let neighbours = library.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    neighbours
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path())
        .filter(|link| fs::canonicalize(link).is_ok_and(|target| target == library))
        .map(|link| name_of(&link))
        .collect()
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mapped_libraries_come_along() {
        let libraries = libraries_in(
            "5500-5600 r-xp 00000000 fe:00 11   /home/a.so.b/rollproof (deleted)\n\
             7f00-7f01 r--p 00000000 fe:00 12   /etc/ld.so.cache\n\
             7f01-7f02 r-xp 00026000 fe:00 13   /usr/lib/libc.so.6 (deleted)\n\
             7f02-7f03 r-xp 00001000 fe:00 14   /opt/my libs/ld-2.31.so\n\
             7f03-7f04 r-xp 00000000 00:00 0    [vdso]\n",
        );
        assert_eq!(libraries, ["/usr/lib/libc.so.6", "/opt/my libs/ld-2.31.so"].map(PathBuf::from).into());
        assert_eq!(loader_among(&libraries).as_deref(), Some("ld-2.31.so"));
    }
}
