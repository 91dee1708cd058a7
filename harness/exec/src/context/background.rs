//! What goes on after its step has ended: watches and renewals.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use rollproof_cluster::etcd::WatchStream;
use rollproof_core::value::Name;

use super::ClusterContext;

/// Beyond this, the oldest lines of a watch are forgotten.
const KEPT_BYTES: usize = 4 << 20;

/// What one watch has given so far.
#[derive(Default)]
pub struct WatchOutput {
    pub lines: VecDeque<String>,
    pub has_forgotten: bool,
    pub events: usize,
    pub ended: Option<String>,
    bytes: usize,
}

impl WatchOutput {
    pub fn add(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.bytes > KEPT_BYTES {
            self.bytes -= self.lines.pop_front().map_or(self.bytes, |oldest| oldest.len());
            self.has_forgotten = true;
        }
    }
}

pub type SharedOutput = Arc<Mutex<WatchOutput>>;

pub enum Handle {
    Etcd(Rc<WatchStream>, u64),
    Tasks { reads: watch::Sender<bool>, tasks: Vec<AbortOnDropHandle<()>> },
}

struct Item {
    id: Option<Name>,
    outputs: Vec<SharedOutput>,
    handle: Handle,
}

#[derive(Default)]
pub struct Background(RefCell<Vec<Item>>);

impl Background {
    pub fn add(&self, ctx: &ClusterContext, outputs: Vec<SharedOutput>, handle: Handle) {
        self.0.borrow_mut().push(Item { id: ctx.id.clone(), outputs, handle });
    }

    pub fn close(&self, id: &Name) -> Result<()> {
        self.with(id, |item| {
            match &mut item.handle {
                Handle::Etcd(stream, id) => stream.cancel(*id),
                Handle::Tasks { tasks, .. } => tasks.clear(),
            }
            for output in &item.outputs {
                output.lock().ended.get_or_insert("its client closed it".into());
            }
            Ok(())
        })
    }

    /// Of a step that is repeated, the latest.
    fn with<T>(&self, id: &Name, work: impl FnOnce(&mut Item) -> Result<T>) -> Result<T> {
        let mut items = self.0.borrow_mut();
        let item = items.iter_mut().rfind(|item| item.id.as_ref() == Some(id));
        work(item.with_context(|| format!("`{id}` has not been opened"))?)
    }

    pub fn outputs(&self, id: &Name) -> Result<Vec<SharedOutput>> {
        self.with(id, |item| Ok(item.outputs.clone()))
    }

    pub fn etcd_stream(&self, id: &Name) -> Result<Rc<WatchStream>> {
        self.with(id, |item| match &item.handle {
            Handle::Etcd(stream, _) => Ok(stream.clone()),
            Handle::Tasks { .. } => anyhow::bail!("`{id}` is no watch of etcd"),
        })
    }

    pub fn set_reading(&self, id: &Name, wanted: bool) -> Result<()> {
        self.with(id, |item| match &item.handle {
            Handle::Etcd(stream, _) => stream.set_reading(wanted),
            Handle::Tasks { reads, .. } => reads.send(wanted).context("it has ended"),
        })
    }
}
