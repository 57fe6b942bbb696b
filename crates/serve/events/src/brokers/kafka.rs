//! Apache Kafka, 3.9 or later.

mod consume;
mod lanes;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use krafka::Record;
use krafka::admin::{ListConsumerGroupOffsetsOptions, ListOffsetsOptions, OffsetSpec, TopicPartition};
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::producer::Producer;
use tokio::sync::OnceCell;

use crate::brokers::{Broker, Error, Gauge, Lag, Message, Settings, Subscription};

pub(crate) const SETTINGS: &[&str] = &[
    "brokers",
    "consumerGroup",
    "consumerID",
    "clientID",
    "topics",
    "publishTopic",
    "initialOffset",
    "sessionTimeout",
    "authType",
    "authRequired",
    "saslUsername",
    "saslPassword",
    "saslMechanism",
    "caCert",
    "clientCert",
    "clientKey",
    "disableTls",
    "skipVerify",
];

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Kafka {
    client: krafka::Kafka,
    settings: Settings,
    producer: OnceCell<Producer>,
}

type Offsets = HashMap<TopicPartition, i64>;

impl Kafka {
    pub(crate) async fn connect(settings: Settings) -> Result<Self, Error> {
        let client = krafka::Kafka::builder(settings.list("brokers").join(","))
            .client_id(settings.text("clientID").unwrap_or("funi"))
            .security(security(&settings)?)
            .connect_timeout(TIMEOUT / 2)
            .request_timeout(TIMEOUT)
            .allow_auto_create_topics(true);
        Ok(Self { client: client.connect().await.map_err(Error::of)?, settings, producer: OnceCell::new() })
    }

    /// Returns the partitions of the topics. A topic that does not exist is left out.
    async fn partitions(&self, topics: &[String]) -> Result<Vec<TopicPartition>, Error> {
        let described = self
            .client
            .admin()
            .describe_topics(topics, krafka::admin::DescribeTopicsOptions::default())
            .await
            .map_err(Error::of)?;
        let mut partitions = Vec::new();
        for (topic, description) in described {
            match description {
                Ok(found) => partitions
                    .extend(found.partitions.iter().map(|one| TopicPartition::new(&topic, one.partition))),
                Err(krafka::KrafkaError::Broker {
                    code: krafka::error::ErrorCode::UnknownTopicOrPartition,
                    ..
                }) => {}
                Err(error) => return Err(Error(format!("topic {topic}: {error}"))),
            }
        }
        Ok(partitions)
    }

    async fn offsets(&self, partitions: &[TopicPartition], end: OffsetSpec) -> Result<Offsets, Error> {
        let wanted = partitions.iter().map(|partition| (partition.clone(), end));
        let listed = self
            .client
            .admin()
            .list_offsets(wanted, ListOffsetsOptions::default())
            .await
            .map_err(Error::of)?;
        listed
            .into_iter()
            .map(|(partition, found)| Ok((partition, found.map_err(Error::of)?.offset)))
            .collect()
    }

    async fn committed(&self, group: &str) -> Result<Offsets, Error> {
        let listed = self
            .client
            .admin()
            .list_consumer_group_offsets(group, ListConsumerGroupOffsetsOptions::default())
            .await;
        let known = |(partition, found): (_, krafka::Result<krafka::admin::GroupOffset>)| {
            Some((partition, found.ok()?.offset?))
        };
        Ok(listed.map_err(Error::of)?.into_iter().filter_map(known).collect())
    }
}

#[async_trait]
impl Broker for Kafka {
    async fn consume(&self, subscription: Subscription) -> Result<(), Error> {
        consume::run(self, subscription).await
    }

    async fn publish(&self, message: Message) -> Result<(), Error> {
        let build = || self.client.producer().delivery_timeout(3 * TIMEOUT).build();
        let producer = self.producer.get_or_try_init(build).await.map_err(Error::of)?;
        let mut record = Record::new(message.topic, message.payload);
        record.key = message.key;
        record.headers =
            message.headers.into_iter().map(|(name, value)| (name, Some(value.into()))).collect();
        producer.send(record).await.map(drop).map_err(Error::of)
    }

    async fn lag(&self, Gauge { topics, group, settings }: &Gauge) -> Result<Lag, Error> {
        let committed =
            self.committed(group.as_deref().ok_or_else(|| Error::of("`consumerGroup` is missing"))?).await?;
        let partitions = if topics.is_empty() {
            committed.keys().cloned().collect()
        } else {
            self.partitions(topics).await?
        };
        let (first, end) = tokio::try_join!(
            self.offsets(&partitions, OffsetSpec::Earliest),
            self.offsets(&partitions, OffsetSpec::Latest)
        )?;
        let from_start =
            settings.choice("offsetResetPolicy", &[("earliest", true), ("latest", false)])?.unwrap_or(false);
        let lag = |(partition, &end): (&TopicPartition, &i64)| {
            partition_lag(
                first.get(partition).copied().unwrap_or_default(),
                committed.get(partition).copied(),
                end,
                from_start,
            )
        };
        let lags: Vec<u64> = end.iter().map(lag).collect();
        let only_lagging = settings.flag("limitToPartitionsWithLag")?.unwrap_or(false);
        let usable = lags.iter().filter(|&&lag| lag > 0 || !only_lagging).count();
        let is_limited = !settings.flag("allowIdleConsumers")?.unwrap_or(false);
        Ok(Lag {
            messages: lags.iter().sum(),
            parallelism: u32::try_from(usable).ok().filter(|_| is_limited),
        })
    }
}

/// Messages that have expired do not count as lag, and neither do those from before the group's start.
fn partition_lag(first: i64, committed: Option<i64>, end: i64, from_start: bool) -> u64 {
    let next = committed.unwrap_or(if from_start { first } else { end }).max(first);
    (end - next).try_into().unwrap_or(0)
}

fn security(settings: &Settings) -> Result<AuthConfig, Error> {
    #[derive(Clone, PartialEq)]
    enum Login {
        None,
        Certificate,
        Password,
    }
    let logins = [
        ("none", Login::None),
        ("certificate", Login::Certificate),
        ("mtls", Login::Certificate),
        ("password", Login::Password),
    ];
    let legacy = if settings.flag("authRequired")? == Some(true) { Login::Password } else { Login::None };
    let login = settings.choice("authType", &logins)?.unwrap_or(legacy);

    let mut tls =
        if settings.flag("skipVerify")? == Some(true) { TlsConfig::insecure() } else { TlsConfig::new() };
    tls = match settings.text("caCert") {
        Some(authority) => tls.with_ca_cert_pem(authority),
        None => tls.with_native_roots(),
    };
    if let Some(certificate) = settings.text("clientCert") {
        tls = tls.with_client_cert_pem(certificate, settings.required("clientKey")?.as_bytes().to_vec());
    }
    let wants_tls = login != Login::None || settings.text("caCert").is_some();
    let tls = (wants_tls && settings.flag("disableTls")? != Some(true)).then_some(tls);

    let plain = if login == Login::Password {
        let (user, password) = (settings.required("saslUsername")?, settings.required("saslPassword")?);
        let (plain, short, long) = (
            AuthConfig::sasl_plain(user, password),
            AuthConfig::sasl_scram_sha256(user, password),
            AuthConfig::sasl_scram_sha512(user, password),
        );
        let mechanisms =
            [("PLAINTEXT", plain.clone()), ("PLAIN", plain.clone()), ("SHA-256", short), ("SHA-512", long)];
        settings.choice("saslMechanism", &mechanisms)?.unwrap_or(plain)
    } else {
        AuthConfig::plaintext()
    };
    Ok(tls.into_iter().fold(plain, AuthConfig::with_tls))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_messages_are_no_lag() {
        assert_eq!([1000, 1001].map(|end| partition_lag(1000, None, end, true)), [0, 1]);
        assert_eq!(partition_lag(1000, Some(5), 1003, false), 3);
        assert_eq!([partition_lag(0, None, 9, false), partition_lag(0, Some(12), 9, true)], [0, 0]);
    }

    #[test]
    fn a_password_travels_over_tls_unless_that_is_turned_off() {
        let with = |more: &[(&str, &str)]| {
            let login = [("authRequired", "true"), ("saslUsername", "u"), ("saslPassword", "p")];
            security(&login.iter().chain(more).copied().collect())
        };
        assert!(
            with(&[]).unwrap().requires_tls() && !with(&[("disableTls", "true")]).unwrap().requires_tls()
        );
        assert!(with(&[("authType", "oidc")]).unwrap_err().0.contains("`authType` is not one of"));
    }
}
