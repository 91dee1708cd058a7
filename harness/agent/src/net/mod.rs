//! An HTTPS client that hides nothing: no pool, no retry, and it knows whether a request left.

mod client;
mod connect;
mod insecure;
mod kept;
mod server;
mod stream;

pub use client::{Call, Client, Credentials, Exchange};
pub use connect::Proxy;
pub use insecure::SkipVerify;
pub use kept::KeptConnection;
pub use server::Server;
pub use stream::{Refused, Stream};

/// Every TLS client in the program uses ring.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which throwaway clusters do not need")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // In Go's order. rustls offers P-384 first, which costs a server several times as much.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }
}

/// For the libraries that take the process's default.
pub fn install_crypto() {
    let _ = crypto().install_default();
}

/// P-256, as a kubelet's. rcgen's default is P-384, which takes most of the processor time of an old apiserver.
pub fn new_key() -> Result<rcgen::KeyPair, rcgen::Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
