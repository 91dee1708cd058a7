//! Where a connection goes, and whom it must find there.

use std::net::SocketAddr;

use super::Proxy;

#[derive(Clone, Debug)]
pub struct Server {
    /// The host and port that are dialled.
    pub connect_to: (String, u16),
    /// What its certificate must name.
    pub name: String,
    /// The `Host` of each request.
    pub authority: String,
    /// Goes before each path, for an API behind a gateway.
    pub prefix: String,
    pub proxy: Option<Proxy>,
}

impl Server {
    /// The server that has `address` on its own network, and is reached at `way`.
    pub fn reached_at(address: SocketAddr, connect_to: SocketAddr) -> Self {
        Self {
            connect_to: (connect_to.ip().to_string(), connect_to.port()),
            name: address.ip().to_string(),
            authority: address.to_string(),
            prefix: String::new(),
            proxy: None,
        }
    }

    pub fn at(address: impl Into<SocketAddr> + Copy) -> Self {
        Self::reached_at(address.into(), address.into())
    }

    /// For a library that dials by itself.
    pub fn origin(&self) -> String {
        format!("https://{}:{}", self.connect_to.0, self.connect_to.1)
    }

    pub(super) fn path(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("https://{}{}", self.authority, self.path(path))
    }
}
