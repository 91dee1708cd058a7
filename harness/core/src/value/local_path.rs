//! A file on the host that runs rollproof.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "TextOrPath")]
pub struct LocalPath(pub PathBuf);

/// Under this name the decoder makes a relative path absolute, if it has a slash.
#[derive(Deserialize)]
#[serde(rename = "<path>")]
struct TextOrPath(String);

impl TryFrom<TextOrPath> for LocalPath {
    type Error = String;

    fn try_from(TextOrPath(text): TextOrPath) -> Result<Self, String> {
        if text.contains('/') { Ok(Self(text.into())) } else { Err(format!("`{text}` is not a path\nwrite ./{text}")) }
    }
}

crate::schema_as_text!(LocalPath);
