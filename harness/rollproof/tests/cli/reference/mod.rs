//! The generated pages of `docs/reference`, made from what the binary prints.
//!
//! The test fails if a page is out of date. With `UPDATE_EXPECT=1` it rewrites the page instead.

mod commands;
mod fields;
mod library;
mod markdown;
mod schema;

use commands::commands;
use fields::FieldPages;
use library::{built_in, driver_support};
use serde::de::DeserializeOwned;

use crate::ROOT;
use crate::common::{exits, without_engine};

const REGENERATE: &str = "UPDATE_EXPECT=1 ci/test --quick";

#[test]
fn the_generated_pages_are_current() {
    let mut fields = FieldPages::new(json(&["schema"]));
    let pages = [
        ("commands.md", commands()),
        ("scenario-fields.md", fields.scenario()),
        ("step-fields.md", fields.steps()),
        ("invariant-fields.md", fields.invariants()),
        ("built-in.md", built_in()),
        ("driver-support.md", driver_support()),
    ];

    for (name, body) in pages {
        let path = format!("{ROOT}/docs/reference/{name}");
        let page = format!("<!-- Generated from the source. To update it, run: {REGENERATE} -->\n\n{body}");
        expect_test::expect_file![path].assert_eq(&page);
    }
}

fn output(arguments: &[&str]) -> String {
    // Help is wrapped to COLUMNS.
    exits(0, without_engine(arguments).env("COLUMNS", "1000").env("NO_COLOR", "1").env_remove("ROLLPROOF_LOG"))
}

fn json<T: DeserializeOwned>(arguments: &[&str]) -> T {
    serde_json::from_str(&output(arguments)).unwrap()
}
