//! Brokers that want TLS and a password, which comes from a secret.

use std::process::Command;

use funi_events::brokers::Kind;

use crate::brokers::Server;
use crate::support::{Package, eventually, outcome, server};
use crate::{for_each_broker, recorded, wait_for_fault};

for_each_broker!(tls_and_a_password_from_a_secret);

const PASSWORD: &str = "open-sesame";

fn tls_and_a_password_from_a_secret(kind: Kind) {
    let mut broker = Server::new(kind);
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -keyout ca.key -out ca.pem -subj /CN=authority
        $new -keyout server.key -out server.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat server.key server.pem > both.pem";
    outcome(Command::new("sh").args(["-ec", script]).current_dir(&broker.folder), "").unwrap();
    let authority = broker.folder.path().join("ca.pem");
    let (extra, login, password) = match kind {
        Kind::Redis => (
            format!(
                "port 0\ntls-port {}\ntls-cert-file server.pem\ntls-key-file server.key\ntls-auth-clients no\nrequirepass {PASSWORD}\n",
                broker.port()
            ),
            vec![("enableTLS", "true")],
            "redisPassword",
        ),
        Kind::JetStream => (
            format!(
                "tls {{ cert_file: server.pem, key_file: server.key }}\nauthorization {{ token: {PASSWORD} }}\n"
            ),
            vec![],
            "token",
        ),
        Kind::Kafka => (
            format!(
                "listener.security.protocol.map=CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n\
                 sasl.mechanism.inter.broker.protocol=PLAIN\nssl.keystore.type=PEM\nssl.keystore.location=both.pem\n\
                 ssl.truststore.type=PEM\nssl.truststore.location=ca.pem\nlistener.name.client.plain.sasl.jaas.config=\
                 org.apache.kafka.common.security.plain.PlainLoginModule required username=\"me\" password=\"{PASSWORD}\" user_me=\"{PASSWORD}\";\n"
            ),
            vec![("authType", "password"), ("saslUsername", "me")],
            "saslPassword",
        ),
    };
    broker.extra = extra;
    broker.login = login.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
    broker.login.push(("caCert", std::fs::read_to_string(&authority).unwrap()));
    let pubsub = broker.pubsub(&format!("{{name: {password}, secretKeyRef: {{name: login, key: login}}}}"));
    broker.login.push((password, PASSWORD.into()));
    broker.start();
    if kind == Kind::JetStream {
        funi_outbound::install_tls();
        broker.create_stream(
            async_nats::ConnectOptions::with_token(PASSWORD.into()).add_root_certificates(authority),
        );
    }
    broker.publish("in", ["hello"]);

    let up = Package::new(&server(
        "f",
        &format!("{pubsub}, inputs: [{{name: own, component: bus, topic: in}}], params: {{RECORD: record}}"),
    ))
    .up();
    wait_for_fault(&up, "f", "secret `login` does not exist");
    up.package.write(".secrets/login", "not-the-password");
    eventually("a refusal", || {
        let faults = up.read("function/f")["eventFaults"].to_string().to_lowercase();
        (faults.contains("auth") || faults.contains("wrongpass")).then_some(())
    });
    up.package.write(".secrets/login", &format!("{PASSWORD}\n"));
    eventually("the message", || (recorded(&up) == ["hello"]).then_some(()));
    assert!(!up.process.output().contains(PASSWORD) && !up.process.output().contains("not-the-password"));
}
