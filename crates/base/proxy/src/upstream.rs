//! Forwards calls to an HTTP/1.1 server. Paths, bodies and lengths pass unchanged.
//!
//! The exchange runs inside the caller's task. hyper's client, with a task and two channels for each
//! connection, costs a fifth of the gateway's throughput.

mod busy_poll;
mod exchange;
mod framing;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod head;
mod http2;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{HeaderValue, Version};

use self::exchange::Exchange;
pub(crate) use self::exchange::Switched;
use self::http2::Multiplexed;
pub use self::pool::Address;
use self::pool::Pool;
use crate::{Failure, Handler, Outcome, Request};

pub struct Upstream {
    pool: Arc<Pool>,
    /// The `Host` of a request that has none.
    host: HeaderValue,
    multiplexed: Multiplexed,
}

impl Upstream {
    pub fn new(address: Address) -> Self {
        let host = match &address {
            Address::Tcp(address) => HeaderValue::try_from(address.to_string()).ok(),
            Address::Unix(_) => None,
        };
        let host = host.unwrap_or(HeaderValue::from_static("localhost"));
        Self { pool: Pool::new(address), host, multiplexed: Multiplexed::default() }
    }
}

impl Handler for Upstream {
    fn call(&self, request: Request) -> BoxFuture<'_, Outcome> {
        if request.version() == Version::HTTP_2 {
            return Box::pin(self.multiplexed.call(&self.pool, &self.host, request));
        }
        Box::pin(async move {
            let is_repeatable = exchange::is_repeatable(&request);
            let connection = match self.pool.connection(is_repeatable).await {
                Ok(connection) => connection,
                Err(cause) => return Err(Failure::unsent(cause, request)),
            };
            Exchange::begin(connection, request, &self.host).response(&self.pool).await
        })
    }
}
