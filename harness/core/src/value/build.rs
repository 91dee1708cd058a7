//! How a scenario spells a build: `1.33.4`, `v1.33.4`, `1.33` or `./_output/bin`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::local_path::TextOrPath;
use crate::catalogue;
use crate::text::list;
use crate::version::{Build, Minor, Product};

fn parse(text: &str) -> Result<Build, String> {
    if text.contains('/') {
        return Ok(Build::Path(text.into()));
    }
    if let Ok(version) = text.parse() {
        return Ok(Build::Release(version));
    }
    let numbers = text.trim().trim_start_matches(['v', 'V']).split_once('.');
    let Some(minor) = numbers.and_then(|(major, minor)| Some(Minor(major.parse().ok()?, minor.parse().ok()?))) else {
        return Err(format!(
            "`{text}` is not a version\nwrite one like 1.34.3 or 1.34, or a path to your own build, like ./_output/bin"
        ));
    };
    let product = if minor.0 == 1 { Product::Kubernetes } else { Product::Etcd };
    catalogue::newest_patch(product, minor).map(Build::Release).ok_or_else(|| {
        let mut minors: Vec<_> = catalogue::versions(product).iter().map(|version| version.minor()).collect();
        minors.dedup();
        format!(
            "the catalogue has no {product} {minor}\nname a full version, like {minor}.0, or use one of: {}",
            list(minors)
        )
    })
}

impl<'de> Deserialize<'de> for Build {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(&TextOrPath::deserialize(deserializer)?.0).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Build {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

crate::schema_as_text!(Build);
