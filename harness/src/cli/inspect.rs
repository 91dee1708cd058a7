//! The commands that need no engine: `validate`, `list` and `check`.

use std::path::Path;

use super::{Failure, Selection, Status, say};
use crate::report::{render, table};
use crate::run::RunFolder;
use crate::scenario::{Choice, Mistakes, Source, built_in};
use crate::text::{count, list, printable};
use crate::version::Product;
use crate::{catalogue, plan};

pub fn validate(selection: &Selection) -> Result<Status, Failure> {
    let results = selection.sources().into_iter().map(|source| {
        let (source, choice) = source?;
        validate_one(&source, &choice).map(|note| say(printable(&format!("{}: valid{note}", source.label))))
    });
    Mistakes::gather(results)?;
    Ok(Status::Held)
}

fn validate_one(source: &Source, choice: &Choice) -> Result<String, Mistakes> {
    let variants = if choice.variant.is_some() { Vec::new() } else { source.keys_of("variants") };
    let of_variants = variants.iter().map(|name| Choice { variant: name.parse().ok(), ..choice.clone() });
    Mistakes::gather([choice.clone()].into_iter().chain(of_variants).map(|choice| plan::load(source, &choice)))?;
    Ok(if variants.is_empty() { String::new() } else { format!(", with {}", count(variants.len(), "variant")) })
}

pub fn list_scenarios() -> Result<Status, Failure> {
    let scenarios = Mistakes::gather(built_in().iter().map(|source| plan::load(source, &Choice::default())))?;
    let rows = scenarios.iter().map(|scenario| {
        let summary = scenario.description.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        [scenario.name.to_string(), list(scenario.variants.keys()), summary.to_owned()]
    });
    say(table(["scenario", "variants", "description"], rows));
    Ok(Status::Held)
}

pub fn list_versions() -> Status {
    for product in [Product::Kubernetes, Product::Etcd] {
        say(format!("{product}: {}", list(catalogue::versions(product))));
    }
    say(format!("Vault: {}", list(catalogue::vault().map(|release| &release.version))));
    Status::Held
}

pub fn list_capabilities() -> Status {
    say(plan::capability::table().trim_end());
    Status::Held
}

pub fn check(path: &Path) -> Result<Status, Failure> {
    let result = RunFolder::existing(path).and_then(|folder| folder.judge()).map_err(Failure::bad_input)?;
    say(render(&result, path));
    Ok(result.verdict.into())
}
