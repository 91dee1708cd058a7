//! Delays packets on kernels that have no netem: they are routed into a TUN device, and come out of it later.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// Beyond this many packets on their way, more are lost, as in a router's queue.
const QUEUE: usize = 20_000;
const LARGEST_PACKET: usize = 1 << 16;

/// The device lasts as long as the future.
pub fn open(name: &str, delay: Duration) -> Result<impl Future<Output = ()> + use<>> {
    let device = tokio_tun::Tun::builder().name(name).up().build()?.pop().context("the kernel made no TUN device")?;
    let (queue, mut due) = mpsc::channel::<(Instant, Vec<u8>)>(QUEUE);
    Ok(async move {
        let take = async {
            let mut buffer = vec![0; LARGEST_PACKET];
            while let Ok(length) = device.recv(&mut buffer).await {
                let _ = queue.try_send((Instant::now() + delay, buffer.get(..length).unwrap_or_default().to_vec()));
            }
        };
        let give = async {
            while let Some((at, packet)) = due.recv().await {
                sleep_until(at).await;
                let _ = device.send(&packet).await;
            }
        };
        tokio::select! { () = take => {}, () = give => {} }
    })
}
