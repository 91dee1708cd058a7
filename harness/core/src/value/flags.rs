//! Command-line flags that a scenario adds to a component.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Flags that collect values: a later one adds to an earlier one and does not replace it.
const CUMULATIVE: [&str; 2] = ["feature-gates", "runtime-config"];

/// Written as a list (`[--v=4]`) or as a map (`{v: 4}`). In a map, `null` takes a default flag away.
#[derive(Clone, Debug, Default, PartialEq, Eq, schemars::JsonSchema)]
pub struct Flags(#[schemars(schema_with = "list_or_map")] Vec<(String, Option<String>)>);

fn list_or_map(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "object"}]})
}

impl Flags {
    pub fn set(&mut self, name: &str, value: impl fmt::Display) -> &mut Self {
        self.0.push((name.to_owned(), Some(value.to_string())));
        self
    }

    /// Lays `later` over these.
    pub fn overlay(&mut self, later: &Self) {
        let replaces = |name: &str| {
            later.0.iter().any(|(other, value)| other == name && (value.is_none() || !CUMULATIVE.contains(&name)))
        };
        self.0.retain(|(name, _)| !replaces(name));
        self.0.extend(later.0.iter().cloned());
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&str, &str) -> bool) {
        self.0.retain(|(name, value)| value.as_ref().is_none_or(|value| keeps(name, value)));
    }

    /// `Some(None)` if it is taken away.
    pub fn last_of(&self, name: &str) -> Option<Option<&str>> {
        self.0.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.as_deref())
    }

    pub fn takes_any_away(&self) -> bool {
        self.0.iter().any(|(_, value)| value.is_none())
    }

    /// For a place that takes each flag once: the values of one that is repeated are joined by commas.
    pub fn by_name(&self) -> BTreeMap<String, String> {
        let mut all = BTreeMap::<String, String>::new();
        for (name, value) in self.0.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            all.entry(name.clone())
                .and_modify(|joined| *joined = format!("{joined},{value}"))
                .or_insert_with(|| value.clone());
        }
        all
    }

    /// Those of a command line that are written `--name=value`.
    pub fn of_arguments(arguments: &[String]) -> Self {
        let flag = |word: &String| {
            let word = word.strip_prefix("--")?;
            let (name, value) = word.split_once('=').unwrap_or((word, "true"));
            Some((name.to_owned(), Some(value.to_owned())))
        };
        Self(arguments.iter().filter_map(flag).collect())
    }

    pub fn arguments(&self) -> Vec<String> {
        self.0.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?))).collect()
    }

    fn push<E: Error>(&mut self, name: &str, value: Option<String>) -> Result<(), E> {
        let bare = name.trim().trim_start_matches('-');
        if bare.is_empty() || bare.contains(|c: char| c.is_whitespace() || c == '=') {
            return Err(E::custom(format!("`{name}` is not a flag\nwrite each flag as --name=value")));
        }
        self.0.push((bare.to_owned(), value));
        Ok(())
    }

    fn push_argument<E: Error>(&mut self, argument: &str) -> Result<(), E> {
        if !argument.starts_with('-') {
            return Err(E::custom(format!(
                "`{argument}` is not a flag\nwrite --name=value, in quotes if it has a comma and stands inside [ ]"
            )));
        }
        if argument.contains(" --") {
            return Err(E::custom(format!("`{argument}` is more than one flag\nmake each an item of the list")));
        }
        let (name, value) = argument.split_once('=').unwrap_or((argument, "true"));
        self.push(name, Some(value.to_owned()))
    }
}

impl Serialize for Flags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Only a map can take a flag away, and only a list can repeat one.
        if self.takes_any_away() {
            serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
        } else {
            serializer.collect_seq(self.arguments())
        }
    }
}

impl<'de> Deserialize<'de> for Flags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader(Flags::default()))
    }
}

struct Reader(Flags);

impl<'de> Visitor<'de> for Reader {
    type Value = Flags;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of --name=value, or a map of name: value")
    }

    fn visit_unit<E: Error>(self) -> Result<Flags, E> {
        Ok(self.0)
    }

    fn visit_str<E: Error>(mut self, argument: &str) -> Result<Flags, E> {
        self.0.push_argument(argument).map(|()| self.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Flags, A::Error> {
        while let Some(argument) = items.next_element::<String>()? {
            self.0.push_argument(&argument)?;
        }
        Ok(self.0)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Flags, A::Error> {
        while let Some((name, value)) = entries.next_entry::<String, Option<String>>()? {
            self.0.push(&name, value)?;
        }
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_flags_replace_remove_or_add_to_earlier_ones() {
        let mut flags = Flags::default();
        flags.set("v", 1).set("profiling", false).set("feature-gates", "A=true");
        flags.overlay(&serde_json::from_str(r#"{"v": "4", "profiling": null, "feature-gates": "B=true"}"#).unwrap());
        assert_eq!(flags.arguments(), ["--feature-gates=A=true", "--v=4", "--feature-gates=B=true"]);
    }
}
