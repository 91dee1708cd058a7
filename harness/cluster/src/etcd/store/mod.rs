//! Clients of etcd's data. Each talks to one member, and records what it asks and hears.

mod kv;
mod lease;
mod watch;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Etcd;

pub use watch::{WatchRequest, WatchStream};

/// Far above etcd's own limit on a request, since an answer can hold many values.
const LARGEST_ANSWER: usize = 256 << 20;

/// What the clients of one run share.
#[derive(Default)]
pub struct ClientState {
    ids: AtomicU64,
    /// With the lease of the latest put.
    written: Mutex<BTreeMap<String, Option<i64>>>,
    /// The leases to check, and those of them that have been seen gone.
    leases: Mutex<VecDeque<i64>>,
    gone: Mutex<BTreeSet<i64>>,
}

impl ClientState {
    fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }
}

/// Keeps etcd's message, without gRPC's wrapping.
fn plain(error: etcd_client::Error) -> anyhow::Error {
    match error {
        etcd_client::Error::GRpcStatus(status) if !status.message().is_empty() => {
            anyhow::anyhow!("{}", status.message())
        }
        other => other.into(),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Etcd {
    pub fn written_keys(&self) -> Vec<String> {
        self.store.written.lock().keys().cloned().collect()
    }
}
