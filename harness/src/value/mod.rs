//! The kinds of single values that a scenario can hold, each read in one place.

mod build;
mod field_path;
mod flags;
mod http;
mod identity;
mod local_path;
mod name;
mod offset;
mod pattern;
mod period;
mod resource;
mod revision;
mod share;
mod signal;
mod target;
mod text_or;

pub use self::http::{Body, Method, Review, Route, Status, UrlPath};
pub use field_path::FieldPath;
pub use flags::Flags;
pub use identity::Identity;
pub use local_path::LocalPath;
pub use name::Name;
pub use offset::Offset;
pub use pattern::Pattern;
pub use period::Period;
pub use resource::Resource;
pub use revision::Revision;
pub use share::Share;
pub use signal::Signal;
pub use target::Target;
pub use text_or::TextOr;

/// The default of a field that is on unless it is turned off.
pub fn yes() -> bool {
    true
}

/// The default of a count.
pub fn one() -> u32 {
    1
}

/// Implements serde for a type that is written as text, through `FromStr` and `Display`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        $crate::value::schema_as_text!($type);
    };
}
pub(crate) use serde_as_text;

macro_rules! schema_as_text {
    ($type:ty) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string"})
            }
        }
    };
}
pub(crate) use schema_as_text;
