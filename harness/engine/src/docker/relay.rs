//! A way into a run's network from a machine that is not on it.
//!
//! Each connection is one HTTP/2 CONNECT stream over the standard streams of a container. A connection that the far end
//! refuses or never answers is closed or stays silent before any TLS, so an observer still knows that nothing was sent.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::Request;
use http_body_util::Empty;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::SetOnce;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::protocol::SHARED_WINDOW;
use rollproof_core::text::cause;

use super::Stdio;

type Sender = SendRequest<Empty<Bytes>>;

pub struct Relay {
    sender: Sender,
    /// The loopback port that stands for each address inside.
    forwards: Mutex<HashMap<SocketAddr, (SocketAddr, AbortOnDropHandle<()>)>>,
    /// Why it works no more.
    pub(super) broken: Arc<SetOnce<String>>,
    _connection: AbortOnDropHandle<()>,
}

impl Relay {
    pub(super) async fn over(Stdio { mut input, output }: Stdio) -> Result<Self> {
        // The far end keeps quiet until this comes, since what it wrote before we had attached would be lost.
        input.write_all(b"\n").await?;
        let line = TokioIo::new(tokio::io::join(StreamReader::new(output), input));
        let (sender, connection) =
            Builder::new(TokioExecutor::new()).initial_connection_window_size(SHARED_WINDOW).handshake(line).await?;
        let broken = Arc::new(SetOnce::new());
        let tell = broken.clone();
        let connection = tokio::spawn(async move {
            let why = connection.await.map_or_else(|error| cause(&error.into()), |()| "it ended".to_owned());
            let _ = tell.set(why);
        });
        Ok(Self { sender, forwards: Mutex::default(), broken, _connection: AbortOnDropHandle::new(connection) })
    }

    /// Where to connect, to reach `inside`.
    pub(super) fn forward_to(&self, inside: SocketAddr) -> SocketAddr {
        let mut forwards = self.forwards.lock();
        if let Some((local, _)) = forwards.get(&inside) {
            return *local;
        }
        let open = || {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            std::io::Result::Ok((listener.local_addr()?, TcpListener::from_std(listener)?))
        };
        match open() {
            Ok((local, listener)) => {
                let task = tokio::spawn(accept_connections(listener, inside, self.sender.clone(), self.broken.clone()));
                forwards.insert(inside, (local, AbortOnDropHandle::new(task)));
                local
            }
            Err(error) => {
                let _ = self.broken.set(error.to_string());
                (Ipv4Addr::LOCALHOST, 0).into()
            }
        }
    }
}

async fn accept_connections(listener: TcpListener, inside: SocketAddr, sender: Sender, broken: Arc<SetOnce<String>>) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(proxy(client, inside, sender.clone()))),
            Err(error) => return drop(broken.set(error.to_string())),
        }
    }
}

async fn proxy(mut client: TcpStream, inside: SocketAddr, mut sender: Sender) -> Result<()> {
    client.set_nodelay(true)?;
    let answer = sender.send_request(Request::connect(inside.to_string()).body(Empty::new())?).await?;
    ensure!(answer.status().is_success(), "{inside} is out of reach");
    let (mut from_server, mut to_server) = tokio::io::split(TokioIo::new(hyper::upgrade::on(answer).await?));
    let (mut from_client, mut to_client) = client.split();
    // No client of ours listens on after it has closed, and a frozen server would never close its side.
    tokio::select! {
        sent = copy(&mut from_client, &mut to_server) => sent?,
        received = copy(&mut from_server, &mut to_client) => received?,
    };
    Ok(())
}
