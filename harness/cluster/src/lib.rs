//! A running cluster: its nodes, its credentials, its clients, and the drivers that lay it out.

pub mod api;
pub mod balancer;
pub mod binaries;
pub mod builds;
pub mod clocks;
pub mod cluster;
pub mod drivers;
pub mod etcd;
pub mod host;
pub mod logs;
pub mod management;
pub mod network;
pub mod node;
pub mod pki;
pub mod recorder;
mod repeats;
pub mod secret;
pub mod vault;
