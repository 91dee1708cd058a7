//! Finds the runs under some folders, and writes their index.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use rollproof_core::text::cause;
use rollproof_judge::report::{Absent, Block, Document, Entry, Index, junit};

use super::suite::{Shard, State, Suite};
use crate::run::{RunFolder, write_file, write_json};

const DEEPEST: usize = 8;
/// Leaves the names of run folders readable.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'=');

#[derive(Default)]
pub struct Collection {
    runs: BTreeSet<PathBuf>,
    absent: Vec<Absent>,
    shards: Vec<Shard>,
    /// A folder that is left out: the one to compare with.
    excluded: Vec<PathBuf>,
}

impl Collection {
    pub fn under(folders: &[impl AsRef<Path>], excluded: Option<&Path>) -> Result<Self> {
        let excluded = excluded.and_then(|folder| folder.canonicalize().ok()).into_iter().collect();
        let mut this = Self { excluded, ..Self::default() };
        for folder in folders.iter().map(AsRef::as_ref) {
            let search = folder.canonicalize().map_err(Into::into).and_then(|folder| this.search(&folder, DEEPEST));
            search.with_context(|| format!("cannot read {}", folder.display()))?;
        }
        let missing = Shard::missing(&this.shards).map(|shard| Absent {
            name: format!("shard {shard}"),
            why: "its folder is not among these".to_owned(),
            is_excused: false,
        });
        this.absent.extend(missing);
        Ok(this)
    }

    /// For a shard's own index, which does not miss the other shards.
    pub fn of_suite(folder: &Path) -> Result<Self> {
        let mut this = Self::default();
        this.search(&folder.canonicalize()?, 0).map(|()| this)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.absent.is_empty() && self.shards.is_empty()
    }

    fn search(&mut self, folder: &Path, depth: usize) -> Result<()> {
        if RunFolder::existing(folder).is_ok() {
            self.runs.insert(folder.to_owned());
            return Ok(());
        }
        let suite = Suite::read(folder)?;
        let is_suite = suite.is_some();
        if let Some(suite) = suite {
            self.shards.extend(suite.shard);
            for case in suite.cases {
                let path = folder.join(&case.folder).canonicalize().ok();
                let is_run = |path: &PathBuf| path.parent() == Some(folder) && RunFolder::existing(path).is_ok();
                match path.filter(|path| case.state == State::Begun && is_run(path)) {
                    Some(path) => drop(self.runs.insert(path)),
                    None => self.absent.push(case.absence()),
                }
            }
        }
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let is_open = depth > 0 && entry.file_type()?.is_dir() && !self.excluded.contains(&entry.path());
            // The other runs in a test's folder are from an earlier test. Another test in it counts.
            if is_open && (!is_suite || Suite::read(&entry.path())?.is_some()) {
                self.search(&entry.path(), depth - 1)?;
            }
        }
        Ok(())
    }

    /// Judged now, since a test may go on to put its own runs in their place.
    pub fn judged(&self) -> Result<Vec<Entry>> {
        Ok(self.entries(Path::new("/"), false)?.0)
    }

    pub fn refresh(&self) -> Result<usize> {
        Ok(self.entries(Path::new("/"), true)?.0.len())
    }

    /// Judges each run, and with `refresh` writes its reports again. One that is damaged is listed as such.
    fn entries(&self, seen_from: &Path, refresh: bool) -> Result<(Vec<Entry>, Vec<Absent>)> {
        let (mut entries, mut absent) = (Vec::new(), self.absent.clone());
        for path in &self.runs {
            let (folder, link) = (RunFolder::existing(path)?, link(seen_from, path));
            match folder.open() {
                Ok(run_record) => {
                    if refresh {
                        folder.write_reports(&run_record)?;
                    }
                    entries.push(run_record.into_entry(link));
                }
                Err(error) => absent.push(Absent { name: link, why: cause(&error), is_excused: false }),
            }
        }
        Ok((entries, absent))
    }

    pub fn write_index(&self, out: &Path, earlier: Option<&[Entry]>, refresh: bool) -> Result<Index> {
        let out = &made(out)?;
        let (entries, absent) = self.entries(out, refresh)?;
        let junit = junit::of_runs(&entries, &absent)?;
        let index = Index::new(&entries, absent, earlier);
        write_json(&out.join("index.json"), &index)?;
        write_file(&out.join("junit.xml"), &junit)?;
        write_pages(out, index.document(), &index)?;
        Ok(index)
    }
}

/// For a hunt or a gate: what it found, above a link to each of its runs.
pub fn write_finding(out: &Path, runs: &[PathBuf], finding: Document) -> Result<()> {
    let out = &made(out)?;
    let (entries, absent) = Collection::under(runs, None)?.entries(out, false)?;
    write_pages(out, finding, &Index::new(&entries, absent, None))
}

fn write_pages(out: &Path, mut document: Document, index: &Index) -> Result<()> {
    write_file(&out.join("summary.md"), &document.markdown())?;
    document.blocks.extend([Block::Heading("Every run".into()), index.runs()]);
    write_file(&out.join("index.html"), &document.html())
}

/// Checks that an index in `out` would overwrite nobody else's files.
pub fn check_vacant(out: &Path) -> Result<()> {
    let help = "  help: choose another folder for --out";
    ensure!(RunFolder::existing(out).is_err(), "{} is one run's folder\n{help}", out.display());
    if let Some(file) = out.ancestors().find(|part| part.exists()).filter(|part| !part.is_dir()) {
        bail!("{} is not a folder", file.display());
    }
    let is_marked =
        |name: &&str| std::fs::read(out.join(name)).is_ok_and(|text| text.starts_with(b"{\n  \"format\": "));
    let marks = ["index.json", "suite.json", "hunt.json", "gate.json"];
    let written = ["index.html", "summary.md", "junit.xml"].iter().filter(|_| !marks.iter().any(is_marked));
    match written.chain(marks.iter().filter(|name| !is_marked(name))).find(|name| out.join(name).exists()) {
        Some(name) => bail!("{} has a {name} that is not rollproof's\n{help}", out.display()),
        None => Ok(()),
    }
}

/// An index there would take the place of the finding, which only the runs as they came can give.
pub fn has_finding(folder: &Path) -> bool {
    ["hunt.json", "gate.json"].iter().any(|name| folder.join(name).exists())
}

fn made(folder: &Path) -> Result<PathBuf> {
    let made = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    made.with_context(|| format!("cannot write to {}", folder.display()))
}

/// A relative URL, so that the folders can be moved together.
fn link(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let parts = from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared));
    let parts = parts.map(|part| percent_encode(part.as_os_str().as_encoded_bytes(), ESCAPED).to_string());
    parts.collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_is_relative_and_names_no_scheme() {
        assert_eq!(super::link("/a/merged".as_ref(), "/a/javascript:x #/run".as_ref()), "../javascript%3Ax%20%23/run");
        assert_eq!(super::link("/a".as_ref(), "/a/to=1.34_é-%".as_ref()), "to=1.34_%C3%A9-%25");
    }
}
