//! A chaos and regression harness for Kubernetes control-plane rolling upgrades.
//!
//! The product is the `rollproof` command. `docs/architecture.md` says how its parts fit together.

#[macro_use]
mod scenario;

mod as_text;
mod campaign;
mod catalogue;
mod cli;
mod clock;
mod cluster;
mod component;
mod condition;
mod csr;
mod docker;
mod external;
mod fault;
#[cfg(test)]
mod fuzz;
mod group;
mod history;
mod image;
mod invariant;
mod library;
mod load;
mod name;
mod net;
mod node;
mod observe;
mod protocol;
mod recorder;
mod relay;
mod server;

mod report;
mod rollout;
mod run;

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
