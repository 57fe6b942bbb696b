//! A plain HTTP/1.1 client that hides nothing: it sends a path as typed, and tells a cut reply from a whole.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::PATIENCE;

pub(crate) struct Call {
    address: String,
    start: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Call {
    pub(crate) fn new(address: &str, method: &str, path: &str) -> Self {
        let start = format!("{method} {path} HTTP/1.1");
        Self { address: address.to_owned(), start, headers: Vec::new(), body: Vec::new() }
            .header("Host", address)
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(known, _)| known != name);
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.header("Content-Length", &length)
    }

    /// Sends the whole request before it reads anything, as most clients do.
    pub(crate) fn start(self) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let head = format!("{}\r\n{}\r\n", self.start, headers.collect::<Vec<_>>().concat());
        stream.write_all(&[head.as_bytes(), &self.body].concat())?;
        Ok(stream)
    }

    pub(crate) fn try_send(self) -> io::Result<Reply> {
        Reply::read(self.start()?)
    }

    pub(crate) fn send(self) -> Reply {
        self.try_send().unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    headers: Vec<(String, String)>,
    stream: BufReader<TcpStream>,
    ended: bool,
}

impl Reply {
    pub(crate) fn read(stream: TcpStream) -> io::Result<Self> {
        let mut stream = BufReader::new(stream);
        let status = line(&mut stream)?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = line(&mut stream)?.split_once(':') {
            headers.push((name.to_lowercase(), value.trim().to_owned()));
        }
        Ok(Self { status, headers, stream, ended: matches!(status, 101 | 204) })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The next chunk, or the whole of a body with a length. `None` is its proper end.
    pub(crate) fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.ended {
            return Ok(None);
        }
        let stated = self.header("content-length").map(|length| length.parse().unwrap());
        let length = match stated {
            Some(length) => length,
            None => usize::from_str_radix(&line(&mut self.stream)?, 16).unwrap(),
        };
        let mut chunk = vec![0; length];
        self.stream.read_exact(&mut chunk)?;
        if stated.is_none() {
            line(&mut self.stream)?;
        }
        self.ended = stated.is_some() || length == 0;
        Ok((length > 0).then_some(chunk))
    }

    pub(crate) fn bytes(mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            body.extend(chunk);
        }
        Ok(body)
    }

    /// Whether the server closed the connection before the body's end.
    pub(crate) fn was_cut(self) -> bool {
        self.bytes().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
        })
    }

    pub(crate) fn text(self) -> String {
        String::from_utf8(self.bytes().unwrap()).unwrap()
    }

    pub(crate) fn json(self) -> serde_json::Value {
        let text = self.text();
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}"))
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16, text: &str) {
        assert_eq!((self.status, self.text().as_str()), (status, text));
    }

    #[track_caller]
    pub(crate) fn expect_part(self, status: u16, part: &str) {
        let (got, text) = (self.status, self.text());
        assert!(
            got == status && text.contains(part),
            "expected {status} with {part:?}, got {got} with {text:?}"
        );
    }
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
