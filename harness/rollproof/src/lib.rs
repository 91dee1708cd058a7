//! A chaos and regression harness for Kubernetes control-plane rolling upgrades.
//!
//! The product is the `rollproof` command. `docs/architecture.md` says how its parts fit together.

mod campaign;
mod cli;
#[cfg(test)]
mod fuzz;
mod library;
mod run;

pub use cli::main;
