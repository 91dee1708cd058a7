//! An HTTPS client that hides nothing: no pool, no retry, and it knows whether a request left.

mod anyone;
mod client;
mod kept;
mod stream;

pub use client::{Call, Client, Credentials, Exchange};
pub use kept::Kept;
pub use stream::Stream;

/// Every TLS client in the program uses ring.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which throwaway clusters do not need")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For the libraries that take the process's default.
pub fn install_crypto() {
    let _ = crypto().install_default();
}
