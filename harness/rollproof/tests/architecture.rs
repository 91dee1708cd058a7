//! Holds the source to the shape that `docs/architecture.md` describes.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

type Graph = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

fn crates() -> Vec<PathBuf> {
    entries(&Path::new(ROOT).join("harness"))
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.is_dir() {
        true => entries(path).iter().flat_map(|entry| rust_files(entry)).collect(),
        false => path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()).into_iter().collect(),
    }
}

/// Without comments, and without the tests at its end.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.split("\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The packages that building the crate in `folder` takes, down to `depth`.
fn dependencies(folder: &Path, depth: u32) -> BTreeSet<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--locked", "--edges=normal,build", "--prefix=none", &format!("--depth={depth}")]);
    let output = cargo.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().skip(1).filter_map(|line| Some(line.split(' ').next()?.to_owned())).collect()
}

#[test]
fn the_crates_depend_on_each_other_as_the_page_says() {
    let page = fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| \[`(\w+)`\]\(\.\./harness/.*\| ([a-z, ]*) ?\|$").unwrap();
    let names = |list: &str| list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
    let documented: Graph = row.captures_iter(&page).map(|row| (row[1].to_owned(), names(&row[2]))).collect();
    let ours = |folder: &PathBuf| {
        dependencies(folder, 1).iter().filter_map(|name| name.strip_prefix("rollproof-")).map(String::from).collect()
    };
    assert_eq!(Graph::from_iter(crates().iter().map(|folder| (stem(folder), ours(folder)))), documented);
}

#[test]
fn scenarios_and_judging_build_without_a_runtime_or_a_client() {
    let packages = dependencies(&Path::new(ROOT).join("harness/judge"), u32::MAX);
    assert!(packages.contains("rollproof-scenario") && packages.contains("rollproof-core"));
    for heavy in ["tokio", "kube", "bollard", "etcd-client"] {
        assert!(!packages.contains(heavy), "{heavy}");
    }
}

/// Which of a crate's top-level modules each of them imports.
fn imports_within(source: &Path) -> Graph {
    let modules: Vec<_> = entries(source).into_iter().filter(|path| !["lib", "main"].contains(&&*stem(path))).collect();
    let names: BTreeSet<_> = modules.iter().map(|module| stem(module)).collect();
    let path = Regex::new(r"(\$?\bcrate::|\b(?:super::)+)(\{[^{}]*\}|\{|\w+!?)").unwrap();
    let mut graph = Graph::new();
    for module in &modules {
        let imported = graph.entry(stem(module)).or_default();
        for file in rust_files(module) {
            let depth = file.strip_prefix(source).unwrap().iter().count() - usize::from(stem(&file) == "mod");
            for (_, [start, list]) in path.captures_iter(&code_of(&file)).map(|found| found.extract()) {
                let is_from_root = start == "crate::" || start.matches("super").count() == depth;
                let paths = list
                    .trim_matches(['{', '}'])
                    .split_terminator(',')
                    .filter(|_| is_from_root && !list.ends_with('!'));
                for name in paths.filter_map(|path| path.trim().split("::").next()) {
                    // What the root re-exports could hide a circle.
                    assert!(names.contains(name), "{}: import `{start}{name}` from its module", file.display());
                    imported.extend((name != stem(module)).then(|| name.to_owned()));
                }
            }
        }
    }
    graph
}

/// What is left after taking away, again and again, the modules that import none of the others or that none imports.
fn circles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|module, imported| {
            imported.retain(|name| before.contains_key(name));
            !imported.is_empty() && before.values().any(|others| others.contains(module))
        });
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn no_circle_of_imports_spans_two_top_level_modules() {
    for folder in crates() {
        assert_eq!(circles(imports_within(&folder.join("src"))), Graph::new(), "in {}", stem(&folder));
    }
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    for (file, code) in [
        ("a.rs", "use super::b::B;"),
        ("b/mod.rs", "use super::d::D;"),
        ("b/inner.rs", "use super::B; fn f() { crate::c::g() }"),
        ("c.rs", "use crate::{a::A, d};"),
        ("d.rs", "// crate::a"),
    ] {
        fs::write(source.path().join(file), code).unwrap();
    }
    assert_eq!(Vec::from_iter(circles(imports_within(source.path())).into_keys()), ["a", "b", "c"]);
}

#[test]
fn no_file_outside_a_driver_asks_which_driver_it_has() {
    let driver = Regex::new(r"(DriverName|Distribution)::[A-Z][a-z0-9]|Component::K3s").unwrap();
    let files = crates().into_iter().flat_map(|folder| rust_files(&folder.join("src")));
    let tables = ["scenario/src/driver.rs", "core/src/value/node_images.rs"];
    let is_a_drivers =
        |file: &PathBuf| file.iter().any(|part| part == "drivers") || tables.iter().any(|table| file.ends_with(table));
    let asking: Vec<_> = files.filter(|file| !is_a_drivers(file) && driver.is_match(&code_of(file))).collect();
    assert_eq!(asking, [] as [PathBuf; 0]);
}
