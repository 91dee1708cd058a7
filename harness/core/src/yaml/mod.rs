//! YAML in and out. No other module knows which parsers do the work.
//!
//! `serde_yaml` writes, and reads our own files. It keeps neither positions nor a scalar's spelling (`1.30`),
//! so users' files go through [`parse`] and [`decode`], which keep both.

mod decode;
mod encoding;
mod manifest;
mod problem;
mod tree;

pub use decode::{At, KIND_FIELD, PATH_OR_NEWTYPE, REST_FIELD, decode, decode_with_patches};
pub use encoding::text_of;
pub use manifest::{manifest, octal};
pub use problem::{Position, Problem};
pub use tree::{Node, Value, parse};

pub fn from_str<T: serde::de::DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    Ok(serde_yaml::from_str(text)?)
}

pub fn to_string(value: &impl serde::Serialize) -> anyhow::Result<String> {
    Ok(serde_yaml::to_string(value)?)
}

/// Each document of a file of manifests that is not empty.
pub fn documents(text: &str) -> anyhow::Result<Vec<serde_json::Value>> {
    let all = serde_yaml::Deserializer::from_str(text).map(serde::Deserialize::deserialize);
    Ok(all.collect::<Result<Vec<Option<_>>, _>>()?.into_iter().flatten().collect())
}
