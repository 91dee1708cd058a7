//! Who is told how a run goes.

use rollproof_core::history::Record;

/// Shows a run to whoever is waiting for it.
pub trait Audience: Send + Sync {
    fn event(&self, record: &Record);
    fn waiting(&self, what: &str, left: std::time::Duration);
}
