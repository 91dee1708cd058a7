//! Serde's complaints, in words for the author of a file.

use std::fmt::Display;

use serde::de::{Expected, Unexpected};

use super::{NodeId, id};
use crate::text::{closest, suggestion};
use crate::yaml::{Node, Position, Problem};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    help: String,
    pub missing_field: Option<&'static str>,
    /// A field that is not known, and those that are.
    unknown_field: Option<Box<(String, Vec<&'static str>)>>,
    /// A consequence of a mistake that has been reported already.
    knock_on: bool,
    blamed: Option<(NodeId, Position)>,
}

impl Error {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
            missing_field: None,
            unknown_field: None,
            knock_on: false,
            blamed: None,
        }
    }

    pub fn knock_on() -> Self {
        Self { knock_on: true, ..Self::new("", "") }
    }

    /// The innermost node keeps the blame.
    pub fn blame(mut self, culprit: &Node, at: Position) -> Self {
        self.blamed.get_or_insert((id(culprit), at));
        self
    }

    /// Whether this is about a missing field that one of the `keys` was meant to be.
    pub fn misses_one_of<'a>(&self, mut keys: impl Iterator<Item = &'a str>) -> bool {
        self.blamed.is_none()
            && self.missing_field.is_some_and(|field| keys.any(|key| closest(key, &[field]).is_some()))
    }

    /// If this is about an unknown field, `fields` could have been meant as well.
    pub fn also_suggesting(mut self, fields: &[&'static str]) -> Self {
        if let Some((name, mut known)) = self.unknown_field.take().map(|unknown| *unknown) {
            known.extend(fields.iter().filter(|field| !field.starts_with('<')));
            self.help = suggestion(&name, &known);
        }
        self
    }

    pub fn into_parts(self) -> (Option<NodeId>, Option<Problem>) {
        let (culprit, at) = self.blamed.unzip();
        (culprit, (!self.knock_on).then(|| Problem::new(at.unwrap_or_default(), self.message, self.help)))
    }
}

impl serde::de::Error for Error {
    /// A second line, if there is one, is the help.
    fn custom<T: Display>(message: T) -> Self {
        let text = message.to_string();
        let (message, help) = text.rsplit_once('\n').unwrap_or((&text, ""));
        Self::new(message, help)
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::new(format!("{found} does not fit here"), format!("write {expected}"))
    }

    fn invalid_value(found: Unexpected, _: &dyn Expected) -> Self {
        Self::new(format!("{found} is out of range"), "use a smaller number that is not negative")
    }

    fn unknown_variant(name: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("`{name}` is not known here"), suggestion(name, expected))
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Self {
        let unknown_field = Some(Box::new((name.to_owned(), expected.to_vec())));
        Self { unknown_field, ..Self::new(format!("unknown field `{name}`"), suggestion(name, expected)) }
    }

    fn missing_field(field: &'static str) -> Self {
        Self {
            missing_field: Some(field),
            ..Self::new(format!("`{field}` is missing"), format!("add `{field}:` here"))
        }
    }
}
