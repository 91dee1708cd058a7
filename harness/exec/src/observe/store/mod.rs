//! Clients of etcd for the invariants on its data. They use keys under one prefix of their own.

pub mod leases;
pub mod replicas;
pub mod transactions;
pub mod watches;

use std::time::Duration;

const PREFIX: &str = "/rollproof/kv/";
const TIMEOUT: Duration = Duration::from_secs(2);
