//! Real clusters. These need an engine, and fail without one. Those marked nightly run with `--ignored`.
#![cfg(test)]

mod balancer;
#[path = "../common/mod.rs"]
mod common;
mod controllers;
mod faults;
mod lifecycle;
mod liveness;
mod rollouts;
mod run;
mod steps;
mod story;
mod time;
mod triggers;
mod vault;
mod workers;
