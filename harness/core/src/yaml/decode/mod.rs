//! From a tree to typed values, finding every mistake and not just the first.
//!
//! Serde stops at its first error. So the node at fault is set aside and decoding starts again, until it
//! succeeds or nothing is left.

mod access;
mod error;
mod located;
mod value;

use std::collections::HashSet;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::{Node, Problem};
use crate::version::Version;

pub use located::At;

/// A struct with a field of this name is written as `kind: {options}`. The struct's other fields may stand beside
/// the kind or among its options; what remains is decoded as the enum in this field.
pub const KIND_FIELD: &str = "<kind>";

/// A struct with a field of this name shares its map with the struct in that field, like `#[serde(flatten)]`.
pub const REST_FIELD: &str = "<rest>";

/// A struct of this name may be written as the value of its first field alone.
const SHORT_STRUCT: &str = "<short>";

/// Text decoded through a newtype of this name is made absolute if it is a relative path.
pub const PATH_NEWTYPE: &str = "<path>";

/// Likewise, and a bare minor becomes its patch, if that has been looked up.
const BUILD_NEWTYPE: &str = "<build>";

/// A newtype of this name gets `visit_some` for a text, or a map with a `path` and no `kind`. Anything else is its content.
pub const PATH_OR_NEWTYPE: &str = "<path-or>";

const MAX_PROBLEMS: usize = 100;

/// A node's address: unique for as long as the tree is borrowed.
type NodeId = usize;

fn id(node: &Node) -> NodeId {
    std::ptr::from_ref(node).addr()
}

struct Context<'a> {
    folder: &'a Path,
    patches: &'a [Version],
    set_aside: HashSet<NodeId>,
}

impl Context<'_> {
    fn is_sound(&self, node: &Node) -> bool {
        !matches!(node.value, super::Value::Invalid) && !self.set_aside.contains(&id(node))
    }
}

/// Decodes as much as is sound. The value is complete only if `problems` has not grown.
/// Relative paths start from `folder`.
pub fn decode<T: DeserializeOwned>(root: &Node, folder: &Path, problems: &mut Vec<Problem>) -> Option<T> {
    decode_with_patches(root, folder, &[], problems)
}

/// Each of `patches` takes the place of its minor.
pub fn decode_with_patches<T: DeserializeOwned>(
    root: &Node,
    folder: &Path,
    patches: &[Version],
    problems: &mut Vec<Problem>,
) -> Option<T> {
    let mut context = Context { folder, patches, set_aside: HashSet::new() };
    while context.is_sound(root) && problems.len() < MAX_PROBLEMS {
        let decoder = value::Decoder::new(root, &context);
        let error = match T::deserialize(decoder) {
            Ok(value) => return Some(value),
            Err(error) => decoder.blame(error),
        };
        let (culprit, problem) = error.into_parts();
        problems.extend(problem);
        if !context.set_aside.insert(culprit?) {
            break;
        }
    }
    None
}
