//! Finds scenarios: a file, a folder of them, or a built-in one.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use rollproof_core::text::closest;
use rollproof_scenario::{Mistakes, Source};

/// Name and text of each file under `scenarios/`, listed by the build script.
const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

const MAX_FOLDER_DEPTH: usize = 8;

pub fn named_or_built_in(arguments: &[std::path::PathBuf]) -> Result<Vec<Source>, Mistakes> {
    if arguments.is_empty() {
        Ok(built_in())
    } else {
        Mistakes::gather(arguments.iter().flat_map(|argument| find(argument)))
    }
}

pub fn built_in() -> Vec<Source> {
    BUILT_IN.iter().map(|(name, text)| Source::new(*name, *text)).collect()
}

/// A file wins over a built-in scenario of the same name. A folder does not: it may be an earlier run's `--out`.
pub fn find(argument: &Path) -> Vec<Result<Source, Mistakes>> {
    let wanted = argument.to_string_lossy();
    let named = built_in().into_iter().find(|source| source.label == wanted);
    if argument.exists() && !argument.is_dir() {
        return vec![Source::open(argument)];
    }
    if let Some(source) = named {
        return vec![Ok(source)];
    }
    if argument.is_dir() {
        return match files_under(argument, MAX_FOLDER_DEPTH) {
            Ok(files) if files.is_empty() => vec![Err(Mistakes::one(format!("{wanted} holds no .yaml file")))],
            Ok(files) => files.iter().map(|file| Source::open(file)).collect(),
            Err(error) => vec![Err(Mistakes::one(format!("cannot read {wanted}: {error}")))],
        };
    }
    let names: Vec<_> = BUILT_IN.iter().map(|(name, _)| *name).collect();
    let help = closest(&wanted, &names)
        .map_or("`rollproof list` shows the built-in ones".to_owned(), |name| format!("did you mean `{name}`?"));
    vec![Err(Mistakes::one(format!("`{wanted}` is no file, folder or built-in scenario\n  help: {help}")))]
}

fn files_under(folder: &Path, depth: usize) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let is_yaml = path.extension().is_some_and(|end| ["yaml", "yml"].iter().any(|y| end.eq_ignore_ascii_case(y)));
        // A run's folder has a scenario.yaml too.
        if entry.file_name().as_encoded_bytes().starts_with(b".") || path.join("history.jsonl").is_file() {
            continue;
        } else if path.is_dir() && depth > 0 {
            files.extend(files_under(&path, depth - 1)?);
        } else if is_yaml {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
