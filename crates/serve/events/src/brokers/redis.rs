//! Redis streams: a topic is a stream, and a message's payload is its field `data`.

mod consume;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, IntoConnectionInfo, RedisConnectionInfo, TlsCertificates,
    cmd,
};

use crate::brokers::{Broker, Error, Gauge, Lag, Message, Settings, Subscription};

pub(crate) const SETTINGS: &[&str] = &[
    "redisHost",
    "redisUsername",
    "redisPassword",
    "redisDB",
    "enableTLS",
    "caCert",
    "clientCert",
    "clientKey",
    "consumerID",
    "processingTimeout",
    "redeliverInterval",
    "maxLenApprox",
];

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Redis {
    client: Client,
    /// This connection is for every command except blocking reads, which would hold the others up.
    shared: MultiplexedConnection,
    settings: Settings,
}

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        Self::of(error)
    }
}

impl Redis {
    pub(crate) async fn connect(settings: Settings) -> Result<Self, Error> {
        let mut login = RedisConnectionInfo::default().set_db(settings.number("redisDB")?.unwrap_or(0));
        login = settings.text("redisUsername").into_iter().fold(login, RedisConnectionInfo::set_username);
        login = settings.text("redisPassword").into_iter().fold(login, RedisConnectionInfo::set_password);
        let uses_tls = settings.flag("enableTLS")? == Some(true);
        let url =
            format!("{}://{}", if uses_tls { "rediss" } else { "redis" }, settings.required("redisHost")?);
        let address = url
            .into_connection_info()
            .map_err(|_| Error::of("`redisHost` is not HOST:PORT"))?
            .set_redis_settings(login);
        let client = if uses_tls {
            let pem = |name| settings.text(name).map(Vec::from);
            let client_tls = pem("clientCert")
                .zip(pem("clientKey"))
                .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
            Client::build_with_tls(address, TlsCertificates { client_tls, root_cert: pem("caCert") })?
        } else {
            Client::open(address)?
        };
        Ok(Self { shared: open(&client).await?, client, settings })
    }

    /// Counts the entries that the group has not read, and those that it has read but not acknowledged.
    async fn group_lag(&self, stream: &str, group: Option<&str>) -> Result<u64, Error> {
        let mut connection = self.shared.clone();
        let length: u64 = cmd("XLEN").arg(stream).query_async(&mut connection).await?;
        if length == 0 || group.is_none() {
            return Ok(length);
        }
        let groups: Vec<HashMap<String, Option<String>>> =
            cmd("XINFO").arg("GROUPS").arg(stream).query_async(&mut connection).await?;
        let Some(found) = groups.iter().find(|found| found.get("name").and_then(Option::as_deref) == group)
        else {
            return Ok(length);
        };
        let field = |name: &str| found.get(name).and_then(Option::as_deref);
        let count = |name| field(name).and_then(|count| count.parse::<u64>().ok());
        let unread = if let Some(lag) = count("lag") {
            lag.min(length)
        } else {
            // Redis reports no lag after an entry has been deleted, or before version 7.
            let after = format!("({}", field("last-delivered-id").unwrap_or("0"));
            let entries: Vec<redis::Value> =
                cmd("XRANGE").arg((stream, after, "+", "COUNT", 1000)).query_async(&mut connection).await?;
            entries.len() as u64
        };
        Ok(unread + count("pending").unwrap_or(0))
    }
}

async fn open(client: &Client) -> Result<MultiplexedConnection, Error> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT));
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

/// Each header becomes another field of the entry, which is also how entries are read.
fn fields(message: &Message) -> Vec<(&str, &[u8])> {
    let headers = message.headers.iter().filter(|(name, _)| name != "data");
    let headers = headers.map(|(name, value)| (name.as_str(), value.as_bytes()));
    std::iter::once(("data", &message.payload[..])).chain(headers).collect()
}

#[async_trait]
impl Broker for Redis {
    async fn consume(&self, subscription: Subscription) -> Result<(), Error> {
        consume::run(self, subscription).await
    }

    async fn publish(&self, message: Message) -> Result<(), Error> {
        let mut add = cmd("XADD");
        add.arg(&message.topic);
        if let Some(length) = self.settings.number::<u64>("maxLenApprox")?.filter(|&length| length > 0) {
            add.arg(("MAXLEN", "~", length));
        }
        add.arg("*");
        for (name, value) in fields(&message) {
            add.arg((name, value));
        }
        Ok(add.exec_async(&mut self.shared.clone()).await?)
    }

    async fn lag(&self, gauge: &Gauge) -> Result<Lag, Error> {
        let mut lag = Lag::default();
        for stream in &gauge.topics {
            lag.messages += self.group_lag(stream, gauge.group.as_deref()).await?;
        }
        Ok(lag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_keeps_the_headers_and_has_one_payload() {
        let headers = vec![("user".to_owned(), "ann".to_owned()), ("data".to_owned(), "other".to_owned())];
        let message = Message { headers, payload: "x".into(), ..Message::default() };
        assert_eq!(fields(&message), [("data", &b"x"[..]), ("user", &b"ann"[..])]);
    }
}
