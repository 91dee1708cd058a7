//! The kinds of single values that a scenario can hold, each read in one place.

mod build;
mod field_path;
mod flags;
mod http;
mod identity;
mod local_path;

mod node_images;
mod offset;
mod pattern;
mod period;
mod privilege;
mod program;
mod resource;
mod revision;
mod share;
mod signal;
pub mod stand_in;
mod target;
mod text_or;

pub use self::http::{Body, Method, Review, Route, Status, UrlPath};
pub use crate::name::Name;
pub use build::Destination;
pub use field_path::FieldPath;
pub use flags::Flags;
pub use identity::Identity;
pub use local_path::LocalPath;
pub use node_images::{Distribution, NodeImages};
pub use offset::Offset;
pub use pattern::Pattern;
pub use period::Period;
pub use privilege::Privilege;
pub use program::Program;
pub use resource::Resource;
pub use revision::Revision;
pub use share::Share;
pub use signal::Signal;
pub use stand_in::StandIn;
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
