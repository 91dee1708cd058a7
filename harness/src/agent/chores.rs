//! The orders that concern no supervised process.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::protocol::File;
use crate::wait::within;

/// Replaces the file in one step, since a component may be watching it.
pub fn write(file: &File) -> Result<()> {
    let replace = || {
        Path::new(&file.path).parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let draft = format!("{}.draft", file.path);
        let mut options = std::fs::File::options();
        options.create(true).write(true).truncate(true).mode(0o600).open(&draft)?.write_all(file.content.as_bytes())?;
        std::fs::rename(&draft, &file.path)
    };
    replace().with_context(|| format!("cannot write {}", file.path))
}

pub async fn ask(socket: &str, text: &str) -> Result<String> {
    let exchange = async {
        let mut stream = UnixStream::connect(socket).await?;
        stream.write_all(text.as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.map(|_| answer)
    };
    within(Duration::from_secs(5), exchange).await.with_context(|| format!("cannot talk to {socket}"))
}
