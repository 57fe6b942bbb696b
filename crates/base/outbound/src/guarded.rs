//! An HTTP client for untrusted URLs. It checks each address after DNS resolution, and connects
//! only to checked addresses.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Url};

use crate::{Reach, Refusal, cause};

#[derive(Debug, thiserror::Error)]
pub enum GuardedError {
    #[error("it is neither http nor https")]
    UnsupportedScheme,
    #[error(transparent)]
    Refused(Refusal),
    #[error("its reply is larger than 16 MiB")]
    TooLarge,
    /// The message of the innermost cause, without the URL.
    #[error("{0}")]
    Failed(String),
}

pub struct Guarded {
    resolver: Arc<Resolver>,
    timeout: Duration,
    /// The clients for `http` and `https`, each built on first use.
    clients: [OnceLock<reqwest::Result<Client>>; 2],
}

impl Guarded {
    pub fn new(reach: Reach, timeout: Duration) -> Self {
        Self { resolver: Arc::new(Resolver(reach)), timeout, clients: Default::default() }
    }

    /// Checks the URL's scheme, and its host if that is an IP address. No name is resolved.
    pub fn check(&self, url: &Url) -> Result<(), GuardedError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(GuardedError::UnsupportedScheme);
        }
        // An IP address in a URL bypasses the resolver, so it has to be checked here.
        match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.resolver.0.permits(None, address).map_err(GuardedError::Refused),
            Err(_) => Ok(()),
        }
    }

    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<reqwest::Response, GuardedError> {
        self.check(&url)?;
        let with_tls = url.scheme() == "https";
        let client = self.clients[usize::from(with_tls)].get_or_init(|| {
            // Proxies are disabled, because a proxy would resolve the name itself and skip the
            // check.
            let client =
                crate::client().no_proxy().dns_resolver(Arc::clone(&self.resolver)).timeout(self.timeout);
            crate::build(client.pool_idle_timeout(Duration::from_secs(1)), with_tls)
        });
        let client = client.as_ref().map_err(|error| GuardedError::Failed(cause(error)))?;
        client
            .request(method, url)
            .headers(headers)
            .body(body)
            .send()
            .await
            .map_err(|error| GuardedError::Failed(cause(&error.without_url())))
    }
}

/// Reads a reply of up to 16 MiB.
pub async fn read(mut response: reqwest::Response) -> Result<Bytes, GuardedError> {
    let mut content = Vec::new();
    while let Some(chunk) =
        response.chunk().await.map_err(|error| GuardedError::Failed(cause(&error.without_url())))?
    {
        content.extend_from_slice(&chunk);
        if content.len() > 16 << 20 {
            return Err(GuardedError::TooLarge);
        }
    }
    Ok(content.into())
}

struct Resolver(Reach);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0.clone();
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            addresses.iter().try_for_each(|address| reach.permits(Some(name.as_str()), address.ip()))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_checked_however_the_url_spells_it() {
        let client = Guarded::new(Reach::Public(Vec::new()), Duration::ZERO);
        for url in [
            "http://2130706433/",
            "http://0x7f.1/",
            "https://[::ffff:7f00:1]/",
            "http://a@169.254.0.1/",
            "file:///etc/passwd",
        ] {
            assert!(client.check(&url.parse().unwrap()).is_err(), "{url}");
        }
    }

    #[tokio::test]
    async fn a_name_is_checked_once_it_is_resolved() {
        let refusal =
            Resolver(Reach::Public(Vec::new())).resolve("localhost".parse().unwrap()).await.err().unwrap();
        assert!(refusal.to_string().contains("private address"));
    }
}
