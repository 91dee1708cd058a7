//! A download site on loopback that misbehaves on request.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};

use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// Applies to one request.
#[derive(Clone, Copy)]
pub enum Failure {
    Unavailable,
    /// With this `Retry-After`, unless it is empty.
    TooMany(&'static str),
    CutAfter(usize),
    StallAfter(usize),
    IgnoreRange,
}

#[derive(Default)]
struct File {
    body: Vec<u8>,
    failures: VecDeque<Failure>,
    /// The offset at which each request asked to start.
    requests: Vec<usize>,
}

type Files = Arc<Mutex<HashMap<String, File>>>;

pub struct Server {
    pub url: Url,
    files: Files,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let files = Files::default();
        let served = files.clone();
        let task = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(answer(connection, served.clone()));
            }
        });
        Self { url, files, task }
    }

    pub fn publish(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().entry(path.to_owned()).or_default().body = body.into();
    }

    pub fn arrange(&self, path: &str, failures: impl IntoIterator<Item = Failure>) {
        self.files.lock().unwrap().get_mut(path).unwrap().failures.extend(failures);
    }

    pub fn requests(&self, path: &str) -> Vec<usize> {
        self.files.lock().unwrap()[path].requests.clone()
    }

    pub async fn stop(&mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

async fn answer(mut connection: TcpStream, files: Files) -> io::Result<()> {
    let mut lines = BufReader::new(&mut connection).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    let mut offset = 0;
    while let Some(header) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(range) = header.strip_prefix("range: bytes=") {
            offset = range.trim_end_matches('-').parse().unwrap();
        }
    }
    let file = files.lock().unwrap().get_mut(request.split(' ').nth(1).unwrap_or_default()).map(|file| {
        file.requests.push(offset);
        (file.body.clone(), file.failures.pop_front())
    });
    let (status, body) = match &file {
        None => (404, &[][..]),
        Some((_, Some(Failure::Unavailable))) => (503, &[][..]),
        Some((_, Some(Failure::TooMany(_)))) => (429, &[][..]),
        Some((body, Some(Failure::IgnoreRange))) => (200, &body[..]),
        Some((body, _)) if offset == 0 => (200, &body[..]),
        Some((body, _)) if offset >= body.len() => (416, &[][..]),
        Some((body, _)) => (206, &body[offset..]),
    };
    let retry = match &file {
        Some((_, Some(Failure::TooMany(after)))) if !after.is_empty() => format!("retry-after: {after}\r\n"),
        _ => String::new(),
    };
    let head = format!("HTTP/1.1 {status} -\r\n{retry}content-length: {}\r\nconnection: close\r\n\r\n", body.len());
    connection.write_all(head.as_bytes()).await?;
    match file.as_ref().and_then(|(_, failure)| *failure) {
        Some(Failure::CutAfter(bytes)) => connection.write_all(&body[..bytes]).await,
        Some(Failure::StallAfter(bytes)) => {
            connection.write_all(&body[..bytes]).await?;
            // Until the client hangs up.
            tokio::io::copy(&mut connection, &mut tokio::io::sink()).await.map(drop)
        }
        _ => connection.write_all(body).await,
    }
}
