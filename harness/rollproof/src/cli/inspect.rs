//! The commands that only read: `validate`, `list`, `check` and `schema`.

use std::path::Path;

use serde_json::json;

use rollproof_core::catalogue;
use rollproof_core::text::{count, list, printable};
use rollproof_core::version::Product;
use rollproof_judge::report::{render, table};
use rollproof_scenario::driver::DriverName;
use rollproof_scenario::{Choice, Mistakes, Scenario, Source, capabilities, json_schema};

use super::run::Shown;
use super::{Failure, Output, Selection, Status, say};
use crate::library::built_in;
use crate::run::RunFolder;

pub fn validate(selection: &Selection, output: Output) -> Result<Status, Failure> {
    let results = selection.sources().into_iter().map(|source| {
        let label = source.as_ref().ok().map(|(source, _)| source.label.clone());
        let result = source.and_then(|(source, choice)| validate_one(&source, &choice));
        let errors = result.as_ref().err().map(Mistakes::messages).unwrap_or_default();
        let line = json!({"scenario": label, "valid": result.is_ok(), "errors": errors});
        match &result {
            Ok(note) => output.show(&line, || printable(&format!("{}: valid{note}", label.unwrap_or_default()))),
            Err(_) => output.show_json(&line),
        }
        result
    });
    Mistakes::gather(results)?;
    Ok(Status::Held)
}

fn validate_one(source: &Source, choice: &Choice) -> Result<String, Mistakes> {
    let variants = if choice.variant.is_some() { Vec::new() } else { source.keys_of("variants") };
    let of_variants = variants.iter().map(|name| Choice { variant: name.parse().ok(), ..choice.clone() });
    Mistakes::gather(
        [choice.clone()]
            .into_iter()
            .chain(of_variants)
            .map(|choice| rollproof_scenario::load(source, &choice).map(drop)),
    )?;
    Ok(if variants.is_empty() { String::new() } else { format!(", with {}", count(variants.len(), "variant")) })
}

pub fn list_scenarios(output: Output) -> Result<Status, Failure> {
    let scenarios =
        Mistakes::gather(built_in().iter().map(|source| rollproof_scenario::load(source, &Choice::default())))?;
    let row = |scenario: &Scenario| {
        let summary = scenario.description.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        [scenario.name.to_string(), list(scenario.variants.keys()), summary.to_owned()]
    };
    let entries = scenarios.iter().map(|Scenario { name, description, tags, params, variants, .. }| {
        let variants: Vec<_> =
            variants.iter().map(|(name, variant)| json!({"name": name, "tags": variant.tags})).collect();
        json!({"name": name, "description": description, "tags": tags, "params": params, "variants": variants})
    });
    let text = || table(["scenario", "variants", "description"], scenarios.iter().map(row));
    output.show(&json!({"scenarios": entries.collect::<Vec<_>>()}), text);
    Ok(Status::Held)
}

pub fn list_versions(output: Output) -> Status {
    let [kubernetes, etcd] = [Product::Kubernetes, Product::Etcd].map(catalogue::versions);
    let vault: Vec<_> = catalogue::vault().map(|release| &release.version).collect();
    output.show(&json!({"kubernetes": kubernetes, "etcd": etcd, "vault": vault}), || {
        format!("Kubernetes: {}\netcd: {}\nVault: {}", list(&kubernetes), list(&etcd), list(&vault))
    });
    Status::Held
}

pub fn list_capabilities(output: Output) -> Status {
    output.show(&json!({"drivers": DriverName::ALL.map(capabilities::listing)}), || {
        capabilities::table().trim_end().to_owned()
    });
    Status::Held
}

pub fn check(path: &Path, output: Output) -> Result<Status, Failure> {
    let result = RunFolder::existing(path).and_then(|folder| folder.open()).map_err(Failure::bad_input)?.result;
    output.show(&Shown::new(&result, path), || render(&result, path));
    Ok(result.verdict.into())
}

pub fn schema() -> Status {
    say(format!("{:#}", json_schema()));
    Status::Held
}
