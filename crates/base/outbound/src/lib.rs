//! HTTP calls to other hosts, and which addresses they may reach.

mod guarded;
mod reach;

pub use guarded::{Guarded, GuardedError, read};
pub use reach::{Allowed, Reach};
pub use reqwest;

/// Chooses the cryptography for every TLS connection of this process.
pub fn install_tls() {
    // This fails only if it has been done already.
    let _ = cryptography().install_default();
}

#[must_use]
#[expect(deprecated, reason = "the other provider is a large C library, which would slow every build")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The start of every client: TLS with the system's roots, and no redirects.
pub fn client() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder()
        .user_agent(concat!("funi/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .http1_title_case_headers()
        .connect_timeout(std::time::Duration::from_secs(10))
}

/// Builds a client for `http` URLs alone, or for `https` too. Only the latter needs the system's roots,
/// which take long to read and which a small image may lack.
pub fn build(client: reqwest::ClientBuilder, with_tls: bool) -> reqwest::Result<reqwest::Client> {
    if with_tls { client } else { client.tls_certs_only([]) }.build()
}

/// The innermost cause, which is the one that says what to mend.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
