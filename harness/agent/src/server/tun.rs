//! Packets are routed into a TUN device, and come out of it later or never. That needs no netem in the kernel.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::payload_drop::{Decision, PayloadDrop};
use crate::protocol::Treatment;

/// Beyond this many packets on their way, more are lost, as in a router's queue.
const QUEUE: usize = 20_000;
const LARGEST_PACKET: usize = 1 << 16;

/// The device lasts as long as the future.
pub fn open(name: &str, treatment: Treatment) -> Result<impl Future<Output = ()> + use<>> {
    let device = tokio_tun::Tun::builder().name(name).up().build()?.pop().context("the kernel made no TUN device")?;
    let (queue, mut due) = mpsc::channel::<(Instant, Vec<u8>)>(QUEUE);
    let (delay, mut payload_drop) = match treatment {
        Treatment::Delay(delay) => (delay, None),
        Treatment::DropFrom { bytes, log } => (Duration::ZERO, Some((PayloadDrop::new(bytes), File::create(log)?))),
    };
    Ok(async move {
        let take = async {
            let mut buffer = vec![0; LARGEST_PACKET];
            while let Ok(length) = device.recv(&mut buffer).await {
                let packet = buffer.get(..length).unwrap_or_default();
                match payload_drop.as_mut().map(|(payload_drop, log)| (payload_drop.inspect(packet), log)) {
                    Some((Decision::FirstDropped(from, to), log)) => drop(writeln!(log, "from {from} to {to}")),
                    Some((Decision::Dropped, _)) => {}
                    _ => drop(queue.try_send((Instant::now() + delay, packet.to_vec()))),
                }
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
