//! `rollproof init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Context;

use rollproof_core::text::{printable, shell_word};
use rollproof_core::value::Name;
use rollproof_scenario::{Mistakes, json_schema};

use super::output::say;
use super::{Failure, Status};
use crate::run::write_json;

const TEMPLATE: &str = include_str!("template.yaml");
const TEMPLATES_NAME: &str = "my-upgrade";
const SCHEMA: &str = "rollproof.schema.json";

pub fn init(path: &Path) -> Result<Status, Failure> {
    let has_ending = path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let path = &match path.is_dir() {
        true => path.join(TEMPLATES_NAME).with_added_extension("yaml"),
        false if has_ending => path.to_owned(),
        false => path.with_added_extension("yaml"),
    };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace(['_', ' '], "-");
    let name = stem.parse::<Name>().map_or(TEMPLATES_NAME.to_owned(), |name| name.to_string());
    let text = TEMPLATE.replace(&format!("name: {TEMPLATES_NAME}"), &format!("name: \"{name}\""));
    let _ = path.parent().map(std::fs::create_dir_all);
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let message = format!("{} is there already\n  help: name another file", path.display());
            return Err(Mistakes::one(message).into());
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    let schema = path.with_file_name(SCHEMA);
    if !schema.exists() {
        write_json(&schema, &json_schema())?;
    }
    let file = shell_word(&path.to_string_lossy());
    say(printable(&format!("Wrote {file}. Editors check it by {SCHEMA}. Try it with:\n  rollproof run {file}")));
    Ok(Status::Held)
}
