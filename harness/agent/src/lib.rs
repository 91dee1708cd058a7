//! What runs inside a node, and the HTTP client that it shares with the observers.

pub mod clock;
pub mod csr;
pub mod net;
pub mod open_files;
pub mod protocol;
pub mod relay;
pub mod server;
pub mod stand_in;
pub mod wait;
