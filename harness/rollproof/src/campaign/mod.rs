//! Many runs with one purpose: a test suite, a hunt for a flake, or a gate.

pub mod collection;
pub mod explore;
pub mod fingerprint;
pub mod folder;
pub mod hunt;
mod link;
pub mod matrix;
pub mod resume;
pub mod reuse;
pub mod shrink;
pub mod suite;

use link::link;
