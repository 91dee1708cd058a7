//! Real clusters. These need an engine, and fail without one. Those marked nightly run with `--ignored`.
#![cfg(test)]

mod balancer;
mod cache;
mod campaigns;
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod contention;
mod controllers;
mod external;
mod faults;
mod harness_failures;
mod helpers;
mod kind;
mod lifecycle;
mod liveness;
mod observers;
mod proof;
mod remote;
mod rollouts;
mod run;
mod sabotage;
mod secrets;
mod steps;
mod time;
mod triggers;
mod vault;
mod workers;
