//! A user's files of Kubernetes objects. Only one object at a time is parsed.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use rollproof_core::value::LocalPath;
use rollproof_core::yaml;

use super::{ObjectRef, pod_privileges, private};

/// Large operators ship many megabytes of definitions in one file.
const LARGEST: u64 = 64 << 20;

/// By a file's path, size and date. Every variant, seed and run asks about the same files.
static SUMMARIES: LazyLock<Mutex<HashMap<Stamp, Arc<Summary>>>> = LazyLock::new(Mutex::default);

type Stamp = (PathBuf, u64, SystemTime);

/// What must be known of a file before a run starts.
#[derive(Default)]
pub struct Summary {
    pub private: Vec<String>,
    pub privilege: Option<&'static str>,
}

/// The file at `path`, or the YAML and JSON files of that folder.
pub fn files(path: &LocalPath) -> Result<Vec<PathBuf>> {
    if !path.0.is_dir() {
        return Ok(vec![path.0.clone()]);
    }
    let mut files: Vec<_> = std::fs::read_dir(&path.0)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|e| end == *e)));
    files.sort();
    Ok(files)
}

pub fn objects(path: &LocalPath) -> impl Iterator<Item = Result<Value>> + use<> {
    flattened(files(path).map(|files| files.into_iter().flat_map(|file| flattened(objects_in(&file)))))
}

/// One for each file. Fails if any holds something that is no object.
pub fn summaries(path: &LocalPath) -> Result<Vec<Arc<Summary>>> {
    files(path)?.iter().map(|file| summary(file)).collect()
}

fn summary(file: &Path) -> Result<Arc<Summary>> {
    let metadata = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
    let stamp = (file.to_owned(), metadata.len(), metadata.modified()?);
    if let Some(known) = SUMMARIES.lock().get(&stamp) {
        return Ok(known.clone());
    }
    let mut summary = Summary::default();
    for object in objects_in(file)? {
        let mut object = object?;
        summary.privilege = summary.privilege.or_else(|| pod_privileges::asked_for_in(&object));
        summary.private.extend(private::values_in(&mut object));
    }
    Ok(SUMMARIES.lock().entry(stamp).or_insert(Arc::new(summary)).clone())
}

fn flattened(all: Result<impl Iterator<Item = Result<Value>>>) -> impl Iterator<Item = Result<Value>> {
    let (each, error) = all.map_or_else(|error| (None, Some(Err(error))), |each| (Some(each), None));
    each.into_iter().flatten().chain(error)
}

fn objects_in(file: &Path) -> Result<impl Iterator<Item = Result<Value>> + use<>> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(file)?.take(LARGEST + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST, "it has over {} MiB", LARGEST >> 20);
        yaml::text_of(&bytes).map_err(|problem| anyhow!("{}; {}", problem.message, problem.help))
    };
    let name = file.display().to_string();
    let text = read().with_context(|| format!("cannot read {name}"))?;
    Ok(documents(&text).into_iter().filter_map(move |(line, place)| {
        let parse = || {
            let object: Option<Value> = yaml::from_str(text.get(place.clone()).unwrap_or_default())?;
            object.map(|object| ObjectRef::of_manifest(&object).map(|_| object)).transpose()
        };
        parse().with_context(|| format!("{name}, in the document that starts on line {line}")).transpose()
    }))
}

/// The first line and the bytes of each. As for kubectl, a line of `---` begins one.
fn documents(text: &str) -> Vec<(usize, std::ops::Range<usize>)> {
    let (mut all, mut end, mut has_content) = (vec![(1, 0..0)], 0, false);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let separates =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if separates && has_content {
            all.push((number, end..end));
        }
        // Comments and directives may stand before the first separator.
        has_content |= !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']);
        end += line.len();
        all.last_mut().into_iter().for_each(|(_, bytes)| bytes.end = end);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    ---\n";

    fn file_of(text: &str) -> (tempfile::TempDir, LocalPath) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.yaml"), text).unwrap();
        let path = LocalPath(folder.path().to_owned());
        (folder, path)
    }

    #[test]
    fn empty_documents_and_comments_are_no_objects() {
        let (_folder, path) = file_of(&format!("# a\n%YAML 1.2\n---\n{MAP}--- # b\n\n---\r\n{MAP}---"));
        let all: Vec<_> = objects(&path).map(Result::unwrap).collect();
        assert!(all.len() == 2 && all.iter().all(|object| object["data"]["text"] == "---\n"), "{all:?}");
    }

    #[test]
    fn a_mistake_names_its_file_and_document_and_a_changed_file_is_read_again() {
        let (folder, path) = file_of(MAP);
        assert_eq!(summaries(&path).unwrap().len(), 1);
        std::fs::write(folder.path().join("a.yaml"), format!("{MAP}---\nkind: Pod")).unwrap();
        let error = format!("{:#}", summaries(&path).map(drop).unwrap_err());
        assert!(error.ends_with("a.yaml, in the document that starts on line 7: this object has no `apiVersion`"));
    }
}
