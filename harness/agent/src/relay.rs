//! The far end of the engine's relay: it makes the harness's connections from inside the run's network.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::TcpStream;

use crate::protocol::{HEARTBEAT, MISSED_HEARTBEATS, SHARED_WINDOW};
use crate::wait::within;

pub async fn serve() -> Result<()> {
    let (mut input, limit) = (tokio::io::stdin(), HEARTBEAT * MISSED_HEARTBEATS);
    within(limit, input.read_u8()).await?;
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(HEARTBEAT).keep_alive_timeout(limit);
    // The guards against a hostile client would take an outage's many cut connections for an attack.
    builder.max_concurrent_streams(None).max_local_error_reset_streams(None);
    builder.max_pending_accept_reset_streams(usize::MAX).initial_connection_window_size(SHARED_WINDOW);
    Ok(builder.serve_connection(TokioIo::new(tokio::io::join(input, tokio::io::stdout())), service_fn(connect)).await?)
}

async fn connect(request: Request<Incoming>) -> Result<Response<Empty<Bytes>>> {
    let address: SocketAddr = request.uri().to_string().parse()?;
    // Longer than any observer waits, so that silence stays silence.
    let Ok(mut server) = within(HEARTBEAT * 3, TcpStream::connect(address)).await else {
        return Ok(Response::builder().status(StatusCode::BAD_GATEWAY).body(Empty::new())?);
    };
    server.set_nodelay(true)?;
    tokio::spawn(async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(copy_bidirectional(&mut client, &mut server).await?)
    });
    Ok(Response::new(Empty::new()))
}
