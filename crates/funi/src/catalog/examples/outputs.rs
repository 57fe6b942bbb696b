//! Mocks a function's outputs, so that its example contacts no broker or other host.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};

use funi_catalog::Answer;
use serde_json::{Map, Value as Json, json};

const HTTP: &str = "bindings.http";

pub(super) struct Outputs {
    address: SocketAddr,
    /// The messages received, each as the output's name and a body.
    received: Receiver<(String, String)>,
}

impl Outputs {
    /// Removes the inputs from a resolved `functionSpec`, and points each output at a mock server
    /// on loopback.
    pub(super) fn replace(spec: &mut Json, answers: &BTreeMap<String, Answer>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, mut names) = (listener.local_addr()?, Vec::new());
        if let Some(serving) = spec.get_mut("serving").and_then(Json::as_object_mut) {
            let [real, ..] = ["bindings", "pubsub", "inputs", "triggers"]
                .map(|key| serving.remove(key).unwrap_or_default());
            let mut bindings = Map::new();
            for output in serving.get_mut("outputs").and_then(Json::as_array_mut).into_iter().flatten() {
                let [name, component] =
                    ["name", "component"].map(|key| output[key].as_str().unwrap_or_default().to_owned());
                let url = json!({"name": "url", "value": format!("http://{address}/{}", names.len())});
                let is_http = real[&component]["type"] == HTTP && !bindings.contains_key(&component);
                let kept = real[&component]["metadata"].as_array().into_iter().flatten();
                let metadata: Vec<_> = kept
                    .filter(|it| {
                        is_http && it["name"].as_str().is_some_and(|it| !it.eq_ignore_ascii_case("url"))
                    })
                    .cloned()
                    .chain([url])
                    .collect();
                let component = if is_http { component } else { format!("{component}-{}", names.len()) };
                if !is_http {
                    *output = json!({"name": name, "component": component});
                }
                bindings.insert(component, json!({"type": HTTP, "metadata": metadata}));
                names.push(name);
            }
            serving.insert("bindings".into(), bindings.into());
        }
        let ((sender, received), answers) = (mpsc::channel(), answers.clone());
        std::thread::spawn(move || {
            listener.incoming().try_for_each(|call| answer(&call?, &names, &answers, &sender))
        });
        Ok(Self { address, received })
    }

    pub(super) fn sent(&self) -> BTreeMap<String, Vec<String>> {
        let mut sent: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.received.try_iter().for_each(|(name, body)| sent.entry(name).or_default().push(body));
        sent
    }
}

impl Drop for Outputs {
    /// Stops the server, which exits when a connection sends no request.
    fn drop(&mut self) {
        _ = TcpStream::connect(self.address);
    }
}

fn answer(
    mut call: &TcpStream,
    names: &[String],
    answers: &BTreeMap<String, Answer>,
    received: &Sender<(String, String)>,
) -> io::Result<()> {
    let mut reader = BufReader::new(call);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let index = head.first().and_then(|line| line.split(['/', ' ', '?']).nth(2)?.parse::<usize>().ok());
    let name = index.and_then(|index| names.get(index)).ok_or(io::ErrorKind::InvalidData)?;
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = Vec::new();
    reader.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    _ = received.send((name.clone(), String::from_utf8_lossy(&body).into()));
    let Answer { status, body } = answers.get(name).cloned().unwrap_or_default();
    let status = status.unwrap_or(200);
    write!(call, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
