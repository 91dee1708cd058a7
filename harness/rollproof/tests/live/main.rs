//! Real clusters. These need an engine, and fail without one. Those marked nightly run with `--ignored`.
#![cfg(test)]

mod balancer;
mod cache;
mod campaigns;
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod configuration;
mod contention;
mod contract;
mod controllers;
mod credentials;
mod engines;
mod episodes;
mod explore;
mod external;
mod faults;
mod gate;
mod harness_failures;
mod helpers;
mod host;
mod kept;
mod kind;
mod lifecycle;
mod liveness;
mod objects;
mod observers;
#[path = "../common/processes.rs"]
mod processes;
mod proof;
mod rehearsal;
mod releases;
mod remote;
mod resume;
mod rollouts;
mod run;
mod sabotage;
mod secrets;
mod speed;
mod standard;
mod steps;
mod time;
mod triggers;
mod vault;
mod watch;
mod workers;
