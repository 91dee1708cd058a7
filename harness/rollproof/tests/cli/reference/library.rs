//! The pages of built-in scenarios and of driver support, from `list`.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::json;
use super::markdown::{code_list, table};

#[derive(Deserialize)]
struct Library {
    scenarios: Vec<Scenario>,
}

#[derive(Deserialize)]
struct Scenario {
    name: String,
    description: String,
    params: IndexMap<String, Value>,
    variants: Vec<Variant>,
}

#[derive(Deserialize)]
struct Variant {
    name: String,
}

pub fn built_in() -> String {
    let Library { scenarios } = json(&["list", "--format", "json"]);
    let scenarios = scenarios.iter().map(|Scenario { name, description, params, variants }| {
        let summary = description.lines().next().unwrap_or_default().to_owned();
        [format!("`{name}`"), summary, code_list(params.keys()), code_list(variants.iter().map(|one| &one.name))]
    });
    let versions: IndexMap<String, Vec<String>> = json(&["list", "--versions", "--format", "json"]);
    format!(
        "# Built-in scenarios\n\nTheir files, in [`scenarios/`](../../scenarios), say what each variant expects.\n\n{}\n\
         ## Versions\n\nThe catalogue pins these. [Components](components.md) says where they come from.\n\n{}",
        table(["scenario", "description", "params", "variants"], scenarios),
        table(["product", "versions"], versions.into_iter().map(|(product, all)| [product, all.join(", ")])),
    )
}

#[derive(Deserialize)]
struct Drivers {
    drivers: Vec<Driver>,
}

#[derive(Deserialize)]
pub struct Driver {
    name: String,
    steps: Vec<String>,
    pub faults: Vec<String>,
    invariants: Vec<String>,
}

pub fn drivers() -> Vec<Driver> {
    json::<Drivers>(&["list", "--capabilities", "--format", "json"]).drivers
}

pub fn driver_support() -> String {
    let drivers = drivers();
    let section = |title: &str, names_of: fn(&Driver) -> &Vec<String>| {
        let mut supporters = IndexMap::<&String, Vec<&String>>::new();
        for driver in &drivers {
            names_of(driver).iter().for_each(|name| supporters.entry(name).or_default().push(&driver.name));
        }
        let mut groups = IndexMap::<_, Vec<_>>::new();
        supporters.into_iter().for_each(|(name, drivers)| groups.entry(drivers).or_default().push(name));
        let rows = groups.into_iter().map(|(drivers, names)| [code_list(names), code_list(drivers)]);
        format!("\n## {title}\n\n{}", table([&title.to_lowercase(), "drivers"], rows))
    };
    "# Driver support\n\n`validate` refuses what a [driver](drivers.md) does not support.\n".to_owned()
        + &section("Steps", |driver| &driver.steps)
        + &section("Faults", |driver| &driver.faults)
        + &section("Invariants", |driver| &driver.invariants)
}
