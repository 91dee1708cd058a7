//! Appends to the history while a run goes on.

use std::borrow::Cow;
use std::fs::File;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use rollproof_agent::net::Exchange;
use rollproof_core::history::{ErrorBody, Event, Moment, Outcome, Record, Records};
use rollproof_core::log_line::shape;
use rollproof_core::node::NodeName;
use rollproof_core::text::brief;

use crate::repeats::Repeats;
use crate::secret::Secrets;

type Listener = Box<dyn Fn(&Record) + Send + Sync>;

#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    began: Instant,
    skipped: watch::Sender<Duration>,
    state: Mutex<State>,
    secrets: Secrets,
    listener: Listener,
    broken: CancellationToken,
    repeats: Mutex<Repeats>,
    hasher: RandomState,
}

struct State {
    file: File,
    records: Records,
    error: Option<String>,
}

impl Recorder {
    pub fn new(file: File, secrets: Secrets, listener: impl Fn(&Record) + Send + Sync + 'static) -> Self {
        let state = Mutex::new(State { file, records: Records::default(), error: None });
        Self(Arc::new(Shared {
            began: Instant::now(),
            skipped: watch::Sender::default(),
            state,
            secrets,
            listener: Box::new(listener),
            broken: CancellationToken::new(),
            repeats: Mutex::default(),
            hasher: RandomState::new(),
        }))
    }

    pub fn now(&self) -> Moment {
        Moment::default() + self.0.began.elapsed() + self.skipped()
    }

    /// How far the run's clock is ahead of the host's.
    pub fn skipped(&self) -> Duration {
        *self.0.skipped.borrow()
    }

    pub(crate) fn skip(&self, length: Duration) {
        self.0.skipped.send_modify(|skipped| *skipped += length);
    }

    /// On the run's clock, as is all that an observer waits for.
    pub async fn sleep(&self, length: Duration) {
        self.sleep_until(self.now() + length).await;
    }

    pub async fn sleep_until(&self, end: Moment) {
        let mut skips = self.0.skipped.subscribe();
        while let Ok(Ok(())) = tokio::time::timeout(end - self.now(), skips.changed()).await {}
    }

    /// What nothing in the run's folder may show.
    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    /// Each record is written at once and whole, so that a killed harness loses nothing.
    pub fn record(&self, event: Event) {
        let mut state = self.0.state.lock();
        let mut record = Record { at: self.now(), event };
        if state.error.is_none() {
            let written = self
                .line_of(&mut record)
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

    /// Records the first event of a `sort` with this `key`, and its repeats ever more seldom. `event` gets their number.
    pub fn record_sparingly(&self, sort: impl Hash, key: impl Hash, event: impl FnOnce(u64) -> Event) {
        let (sort, key) = (self.0.hasher.hash_one(sort), self.0.hasher.hash_one(key));
        let due = self.0.repeats.lock().note(sort, key, self.now());
        if let Some(count) = due {
            self.record(event(count));
        }
    }

    /// Records what `node` said, if it answered with an error.
    pub fn record_error_body(&self, node: NodeName, exchange: &Exchange) {
        if let Outcome::Status(status @ 400..) = exchange.outcome {
            let message = exchange.error_message();
            self.record_sparingly(("error bodies", node), (status, shape(&message)), |_| {
                Event::ErrorBody(ErrorBody { node, status, message: brief(&self.0.secrets.hide(&message), 600) })
            });
        }
    }

    /// Hides secrets in `record` too, so that a live run is judged as its file will be.
    fn line_of(&self, record: &mut Record) -> serde_json::Result<String> {
        let (secrets, mut line) = (&self.0.secrets, serde_json::to_string(record)?);
        if let Cow::Owned(hidden) = secrets.hide_shapes(&line)
            && let Ok(read) = serde_json::from_str(&hidden)
        {
            (*record, line) = (read, hidden);
        }
        if secrets.has_known(&line) {
            let mut document = serde_json::from_str(&line)?;
            secrets.hide_in_document(&mut document, |document| Record::deserialize(document).is_ok());
            (*record, line) = (Record::deserialize(&document)?, document.to_string());
        }
        Ok(line)
    }

    /// Adds to `copy` what has been recorded since it was last brought up to date.
    /// Readers work on a copy so that they never hold up an observer.
    pub fn catch_up(&self, copy: &mut Records) {
        copy.catch_up_with(&self.0.state.lock().records);
    }

    /// Completes if the file can no longer be written.
    pub async fn failure(&self) -> anyhow::Error {
        self.0.broken.cancelled().await;
        anyhow::anyhow!("cannot write the history: {}", self.0.state.lock().error.as_deref().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rollproof_core::history::Ending;

    use super::*;

    #[tokio::test]
    async fn a_sleep_ends_when_the_clock_skips_past_it() {
        let recorder = Recorder::new(tempfile::tempfile().unwrap(), Secrets::default(), |_| {});
        let (mut sleep, hour) = (Box::pin(recorder.sleep(Duration::from_secs(5400))), Duration::from_secs(3600));
        for _ in 0..2 {
            assert!(sleep.as_mut().now_or_never().is_none());
            recorder.skip(hour);
        }
        tokio::time::timeout(Duration::from_secs(5), sleep).await.unwrap();
        assert!(recorder.now() >= Moment::default() + 2 * hour);
    }

    #[test]
    fn a_full_disk_is_a_failure_that_names_its_cause() {
        let recorder =
            Recorder::new(File::options().write(true).open("/dev/full").unwrap(), Secrets::default(), |_| {});
        assert!(recorder.failure().now_or_never().is_none());
        recorder.record(Event::Quiet {});
        let failure = recorder.failure().now_or_never().unwrap().to_string();
        assert!(failure.starts_with("cannot write the history: No space left"), "{failure}");
    }

    #[test]
    fn a_secret_that_equals_a_word_of_the_format_neither_damages_a_record_nor_lets_another_through() {
        let (file, secrets) = (tempfile::NamedTempFile::new().unwrap(), Secrets::default());
        ["completed", "answered", "a-password"].into_iter().for_each(|value| secrets.remember(value));
        let recorder = Recorder::new(file.reopen().unwrap(), secrets, |_| {});
        let answered = |body: &str| Event::Answered {
            step: "1".into(),
            to: NodeName::Balancer,
            outcome: Outcome::Status(200),
            body: body.into(),
        };
        let ended = Event::Ended(Ending::Completed);
        [answered("it is a-password"), ended.clone()].into_iter().for_each(|event| recorder.record(event));
        let text = std::fs::read_to_string(file.path()).unwrap();
        let events = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Record>(line).unwrap().event));
        assert_eq!(events, [answered("it is <hidden-1>"), ended]);
    }
}
