//! Finds given bytes in TCP connections, even across two packets, and drops those connections from there on.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};

/// Connections whose end was not seen are forgotten when there are this many.
const MOST_FLOWS: usize = 50_000;

type Flow = (SocketAddrV4, SocketAddrV4);

#[derive(Debug, PartialEq)]
pub enum Decision {
    Passed,
    /// It is the first of its connection to be dropped.
    FirstDropped(SocketAddrV4, SocketAddrV4),
    Dropped,
}

pub struct PayloadDrop {
    bytes: Vec<u8>,
    /// The sequence number that comes next in each direction, and the last bytes before it.
    tails: HashMap<Flow, (u32, Vec<u8>)>,
    caught: HashSet<Flow>,
}

impl PayloadDrop {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, tails: HashMap::new(), caught: HashSet::new() }
    }

    pub fn inspect(&mut self, packet: &[u8]) -> Decision {
        let Ok(SlicedPacket { net: Some(NetSlice::Ipv4(ip)), transport: Some(TransportSlice::Tcp(tcp)), .. }) =
            SlicedPacket::from_ip(packet)
        else {
            return Decision::Passed;
        };
        let from = SocketAddrV4::new(ip.header().source_addr(), tcp.source_port());
        let to = SocketAddrV4::new(ip.header().destination_addr(), tcp.destination_port());
        if self.caught.contains(&(from, to)) {
            return Decision::Dropped;
        }
        let before = self.tails.remove(&(from, to)).filter(|(next, _)| *next == tcp.sequence_number());
        let mut seen = [&before.unwrap_or_default().1, tcp.payload()].concat();
        if seen.windows(self.bytes.len().max(1)).any(|window| window == self.bytes) {
            self.caught.extend([(from, to), (to, from)]);
            return Decision::FirstDropped(from, to);
        }
        if self.tails.len() >= MOST_FLOWS {
            self.tails.clear();
        }
        if !tcp.fin() && !tcp.rst() {
            let tail = seen.split_off(seen.len().saturating_sub(self.bytes.len()));
            self.tails.insert((from, to), (tcp.sequence_number().wrapping_add(tcp.payload().len() as u32), tail));
        }
        Decision::Passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(from: u16, to: u16, sequence: u32, payload: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let builder = etherparse::PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 1], 64).tcp(from, to, sequence, 100);
        builder.write(&mut bytes, payload.as_bytes()).unwrap();
        bytes
    }

    #[test]
    fn only_the_connection_with_the_bytes_is_dropped() {
        let mut payload_drop = PayloadDrop::new(b"needle".into());
        assert_eq!(payload_drop.inspect(&packet(1, 9, 0, "a nee")), Decision::Passed);
        assert_eq!(payload_drop.inspect(&packet(2, 9, 5, "dle")), Decision::Passed);
        assert!(matches!(payload_drop.inspect(&packet(1, 9, 5, "dle")), Decision::FirstDropped(..)));
        assert_eq!(payload_drop.inspect(&packet(9, 1, 0, "")), Decision::Dropped);
        assert_eq!(payload_drop.inspect(&packet(2, 9, 8, "nee")), Decision::Passed);
        assert_eq!(payload_drop.inspect(&packet(2, 9, 50, "dle")), Decision::Passed);
        assert_eq!(payload_drop.inspect(b"no packet"), Decision::Passed);
    }
}
