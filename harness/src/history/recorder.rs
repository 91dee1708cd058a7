//! Appends to the history while a run goes on.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Event, Moment, Record};

type Listener = Box<dyn Fn(&Record) + Send + Sync>;

#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    began: Instant,
    state: Mutex<State>,
    listener: Listener,
    broken: CancellationToken,
}

struct State {
    file: File,
    records: Vec<Record>,
    error: Option<String>,
}

impl Recorder {
    pub fn new(file: File, listener: impl Fn(&Record) + Send + Sync + 'static) -> Self {
        let state = Mutex::new(State { file, records: Vec::new(), error: None });
        Self(Arc::new(Shared {
            began: Instant::now(),
            state,
            listener: Box::new(listener),
            broken: CancellationToken::new(),
        }))
    }

    pub fn now(&self) -> Moment {
        Moment::default() + self.0.began.elapsed()
    }

    /// Each record is written at once and whole, so that a killed harness loses nothing.
    pub fn record(&self, event: Event) {
        let mut state = self.0.state.lock();
        let record = Record { at: self.now(), event };
        if state.error.is_none() {
            let written = serde_json::to_string(&record)
                .map_err(std::io::Error::from)
                .and_then(|line| state.file.write_all((line + "\n").as_bytes()));
            if let Err(error) = written {
                state.error = Some(error.to_string());
                self.0.broken.cancel();
            }
        }
        (self.0.listener)(&record);
        state.records.push(record);
    }

    /// Adds to `copy` what has been recorded since it was last brought up to date.
    /// Readers work on a copy so that they never hold up an observer.
    pub fn catch_up(&self, copy: &mut Vec<Record>) {
        copy.extend_from_slice(self.0.state.lock().records.get(copy.len()..).unwrap_or_default());
    }

    /// Completes if the file can no longer be written.
    pub async fn failure(&self) -> anyhow::Error {
        self.0.broken.cancelled().await;
        anyhow::anyhow!("cannot write the history: {}", self.0.state.lock().error.as_deref().unwrap_or_default())
    }
}
