//! Tar archives for the engine, streamed as they are written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::Stream;
use tar::{EntryType, Header};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const CHUNK_BYTES: usize = 1 << 18;
const CHUNKS_IN_FLIGHT: usize = 8;

/// Of each file, by its name.
pub type Sizes = BTreeMap<String, u64>;

/// A flat archive whose files belong to root, can be read and run by all, and are dated 1970.
pub struct Contents<W: Write = BufWriter<Pipe>> {
    tar: tar::Builder<W>,
    pub sizes: Sizes,
}

impl<W: Write> Contents<W> {
    pub fn new(writer: W) -> Self {
        Self { tar: tar::Builder::new(writer), sizes: Sizes::new() }
    }

    pub fn add(&mut self, name: &str, size: u64, data: impl Read) -> Result<()> {
        let mut data = data.take(size);
        self.tar.append_data(&mut header(EntryType::Regular, size), name, &mut data)?;
        ensure!(data.limit() == 0, "{name} ended early; was it being written?");
        self.sizes.insert(name.to_owned(), size);
        Ok(())
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, bytes.len() as u64, bytes)
    }

    pub fn add_file(&mut self, name: &str, path: &Path) -> Result<()> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.add(name, file.metadata()?.len(), file)
    }

    /// Another name for a file that has been added.
    pub fn add_alias(&mut self, alias: &str, name: &str) -> Result<()> {
        Ok(self.tar.append_link(&mut header(EntryType::Link, 0), alias, name)?)
    }

    pub fn finish(self) -> Result<W> {
        let mut writer = self.tar.into_inner()?;
        writer.flush()?;
        Ok(writer)
    }
}

fn header(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o755);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// The writing end of a [`stream`].
pub struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Bytes::copy_from_slice(bytes)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `write` on another thread, which ends as soon as the stream is dropped.
pub fn stream<T: Send + 'static>(
    write: impl FnOnce(&mut Contents) -> Result<T> + Send + 'static,
) -> (impl Stream<Item = Bytes> + Send + 'static, JoinHandle<Result<T>>) {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let writer = tokio::task::spawn_blocking(move || {
        let mut contents = Contents::new(BufWriter::with_capacity(CHUNK_BYTES, Pipe(sender)));
        let outcome = write(&mut contents)?;
        contents.finish()?;
        Ok(outcome)
    });
    (futures::stream::poll_fn(move |context| receiver.poll_recv(context)), writer)
}

/// Whether the writer failed only because the reader went away, in which case the reader knows the cause.
pub fn was_cut_off(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
