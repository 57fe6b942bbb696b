//! Writes a request's head and reads a reply's. Headers that describe one connection (RFC 9110, section
//! 7.6.1) pass in neither direction, and this module always writes the framing headers itself.

use std::io;
use std::mem::MaybeUninit;

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::framing::{Framing, malformed};
use crate::headers::list_items;
use crate::target;

const HEAD_BYTES: usize = 256 << 10;
const HEAD_FIELDS: usize = 200;

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(*name, CONNECTION | EXPECT | TE | TRANSFER_ENCODING | UPGRADE)
        || name == "keep-alive"
        || name == "proxy-connection"
}

/// `length` is the length of the body, if it is known.
pub(super) fn write_request(head: &Parts, length: Option<u64>, host: &HeaderValue, out: &mut Vec<u8>) {
    let target = target::as_sent(&head.uri, &head.extensions);
    for part in [head.method.as_str().as_bytes(), b" ", &target, b" HTTP/1.1\r\n"] {
        out.extend_from_slice(part);
    }
    let headers = &head.headers;
    let options: Vec<&[u8]> =
        headers.get_all(CONNECTION).iter().flat_map(|value| list_items(value.as_bytes())).collect();
    let is_option = |name: &str| options.iter().any(|option| option.eq_ignore_ascii_case(name.as_bytes()));

    write_field("host", headers.get(HOST).unwrap_or(host).as_bytes(), out);
    let mut states_length = false;
    for (name, value) in headers {
        states_length |= name == CONTENT_LENGTH;
        if !(matches!(*name, HOST | CONTENT_LENGTH) || is_hop_by_hop(name) || is_option(name.as_str())) {
            write_field(name.as_str(), value.as_bytes(), out);
        }
    }
    // A tunnel of HTTP/2 would carry further requests that are neither routed nor counted.
    if is_option("upgrade")
        && let Some(protocol) =
            headers.get(UPGRADE).filter(|protocol| !protocol.as_bytes().eq_ignore_ascii_case(b"h2c"))
    {
        write_field("connection", b"Upgrade", out);
        write_field("upgrade", protocol.as_bytes(), out);
    }
    match length {
        None => write_field("transfer-encoding", b"chunked", out),
        Some(0) if !states_length && !matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {}
        Some(length) => write_field("content-length", itoa::Buffer::new().format(length).as_bytes(), out),
    }
    out.extend_from_slice(b"\r\n");
}

/// Writes the name in title case, because some programs compare names by case.
fn write_field(name: &str, value: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(name.as_bytes());
    let mut starts_word = true;
    for byte in &mut out[start..] {
        if starts_word {
            byte.make_ascii_uppercase();
        }
        starts_word = *byte == b'-';
    }
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

pub(super) struct ReplyHead {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) framing: Framing,
    pub(super) keep_alive: bool,
}

/// Takes a reply's head from the start of `input`, if all of it is there. Interim replies are skipped.
pub(super) fn read_reply(input: &mut BytesMut, answers_head: bool) -> io::Result<Option<ReplyHead>> {
    loop {
        match read_head(input, answers_head)? {
            Some(head) if matches!(head.status.as_u16(), 100 | 102..200) => {}
            head => return Ok(head),
        }
    }
}

fn read_head(input: &mut BytesMut, answers_head: bool) -> io::Result<Option<ReplyHead>> {
    let mut fields = [MaybeUninit::uninit(); HEAD_FIELDS];
    let mut reply = httparse::Response::new(&mut []);
    let parsed =
        httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut reply, input, &mut fields);
    let size = match parsed.map_err(malformed)? {
        httparse::Status::Complete(size) if size <= HEAD_BYTES => size,
        httparse::Status::Partial if input.len() <= HEAD_BYTES => return Ok(None),
        _ => return Err(malformed("its head is larger than 256 KiB")),
    };
    let status = StatusCode::from_u16(reply.code.unwrap_or_default()).map_err(malformed)?;
    let switches = status == StatusCode::SWITCHING_PROTOCOLS;

    // All values share one copy of the head, so that the connection's buffer is free for its next read.
    let text = Bytes::copy_from_slice(&input[..size]);
    let shared = |value: &[u8]| {
        let start = value.as_ptr().addr() - input.as_ptr().addr();
        text.slice(start..start + value.len())
    };
    // hyper reuses this map for the caller's next request. The gateway adds headers to both.
    let mut headers = HeaderMap::with_capacity(reply.headers.len() + 7);
    let (mut keep_alive, mut chunked, mut length) = (reply.version == Some(1), None, None);
    let mut options = Vec::new();
    for field in &*reply.headers {
        let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(malformed)?;
        match name {
            CONNECTION => {
                options
                    .extend(list_items(field.value).filter(|word| !word.eq_ignore_ascii_case(b"keep-alive")));
            }
            TRANSFER_ENCODING => {
                chunked =
                    list_items(field.value).next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
            }
            CONTENT_LENGTH => match length.replace(decimal(field.value)?) {
                None => {}
                earlier if earlier == length => continue,
                Some(_) => return Err(malformed("it states two lengths")),
            },
            _ => {}
        }
        if switches || !is_hop_by_hop(&name) {
            headers.append(name, HeaderValue::from_maybe_shared(shared(field.value)).map_err(malformed)?);
        }
    }
    for option in
        options.into_iter().filter(|_| !switches).filter_map(|option| HeaderName::from_bytes(option).ok())
    {
        keep_alive &= option != "close";
        headers.remove(option);
    }
    if chunked.is_some() {
        headers.remove(CONTENT_LENGTH);
    }
    let has_body = !(answers_head || status.is_informational() || matches!(status.as_u16(), 204 | 304));
    let framing = match (chunked, length) {
        _ if !has_body => Framing::Length(0),
        (Some(true), _) => Framing::ChunkSize,
        (None, Some(length)) => Framing::Length(length),
        (Some(false), _) | (None, None) => Framing::UntilClose,
    };
    bytes::Buf::advance(input, size);
    Ok(Some(ReplyHead { status, headers, keep_alive: keep_alive && framing != Framing::UntilClose, framing }))
}

fn decimal(text: &[u8]) -> io::Result<u64> {
    let digits = str::from_utf8(text).ok().filter(|text| !text.starts_with('+'));
    digits
        .and_then(|digits| digits.parse().ok())
        .ok_or_else(|| malformed("its Content-Length is not a number"))
}
