//! Many runs with one purpose: a test suite, a hunt for a flake, or a gate.

pub mod collection;

pub mod hunt;
pub mod matrix;
pub mod shrink;
pub mod suite;
