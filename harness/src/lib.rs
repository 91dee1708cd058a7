//! A chaos and regression harness for Kubernetes control-plane rolling upgrades.
//!
//! The product is the `rollproof` command. `docs/architecture.md` says how its parts fit together.

mod agent;
mod campaign;
mod catalogue;
mod cli;
mod clock;
mod cluster;
mod component;
mod condition;
mod csr;
mod engine;
mod external;
mod fault;
#[cfg(test)]
mod fuzz;
mod group;
mod history;
mod image;
mod invariant;
mod load;
mod net;
mod node;
mod observe;
mod plan;
mod report;
mod rollout;
mod run;
mod scenario;
mod secret;
mod stand_in;
mod stats;
mod step;
mod text;
mod value;
mod version;
mod wait;
mod yaml;

pub use cli::main;
