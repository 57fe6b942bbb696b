//! Lets a request's target (its path and query) hold bytes that [`Uri`] refuses, such as the quotes of
//! `?q={"a":1}`. Browsers escape them, but curl and many programs do not, and nginx and Go accept them.
//!
//! hyper answers 400 before a service sees such a request. So [`Masker`] overwrites those bytes before hyper
//! reads them, and afterwards gives the request a percent-encoded `Uri`, from which [`as_sent`] gets the
//! original. The input's length never changes, so masking cannot move the boundary between two requests.

use std::borrow::Cow;

use http::uri::InvalidUri;
use http::{Extensions, Uri};

const MASK: u8 = b'_';

/// The end of a target, from its first escaped byte. A proxy may replace what comes before it.
#[derive(Clone)]
struct EscapedTail {
    escaped: String,
    original: Vec<u8>,
}

/// The path and query of a request, with the very bytes that its caller sent.
pub fn as_sent<'a>(uri: &'a Uri, extensions: &Extensions) -> Cow<'a, [u8]> {
    let target = uri.path_and_query().map_or("/", |target| target.as_str());
    if let Some(tail) = extensions.get::<EscapedTail>()
        && let Some(front) = target.strip_suffix(&tail.escaped)
    {
        return [front.as_bytes(), &tail.original].concat().into();
    }
    target.as_bytes().into()
}

/// Masks the target in one request line, which may arrive in pieces. The default value masks nothing.
#[derive(Default)]
pub(crate) struct Masker {
    position: Position,
    target_length: usize,
    /// The bytes that were overwritten, each with its offset in the target.
    masked: Vec<(usize, u8)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Position {
    Start,
    Method,
    BeforeTarget,
    Target,
    #[default]
    Elsewhere,
}

impl Masker {
    /// For a connection whose next byte begins a request.
    pub(crate) fn at_request_start() -> Self {
        Self { position: Position::Start, ..Self::default() }
    }

    pub(crate) fn mask(&mut self, input: &mut [u8]) {
        for byte in input {
            match (self.position, *byte) {
                (Position::Elsewhere, _) => return,
                (Position::Start | Position::Method, b'A'..=b'Z') => self.position = Position::Method,
                (Position::Method, b' ') => self.position = Position::BeforeTarget,
                // `h` begins an absolute URL.
                (Position::BeforeTarget, b'/' | b'h') => {
                    (self.position, self.target_length) = (Position::Target, 1);
                }
                (Position::Start | Position::Method | Position::BeforeTarget, _)
                | (Position::Target, ..=b' ' | 0x7f) => {
                    self.position = Position::Elsewhere;
                }
                (Position::Target, b'"' | b'#' | b'<' | b'>' | b'`' | 0x80..) => {
                    self.masked.push((self.target_length, std::mem::replace(byte, MASK)));
                    self.target_length += 1;
                }
                (Position::Target, _) => self.target_length += 1,
            }
        }
    }

    /// Undoes the masking in the request that hyper has parsed. It fails if escaping makes the target too long.
    pub(crate) fn restore<B>(self, request: &mut http::Request<B>) -> Result<(), InvalidUri> {
        if self.masked.is_empty() {
            return Ok(());
        }
        let mut original = request.uri().to_string().into_bytes();
        if original.len() != self.target_length || self.masked.iter().any(|&(at, _)| original[at] != MASK) {
            // What was masked was not this request's first line.
            return Ok(());
        }
        for (at, byte) in self.masked {
            original[at] = byte;
        }
        let escaped = escape(&original);
        *request.uri_mut() = escaped.parse()?;
        if let Some(first) = escaped.bytes().zip(&original).position(|(new, old)| new != *old) {
            let tail =
                EscapedTail { escaped: escaped[first..].to_owned(), original: original.split_off(first) };
            request.extensions_mut().insert(tail);
        }
        Ok(())
    }
}

/// Percent-encodes only the bytes that [`Uri`] would refuse or drop.
fn escape(target: &[u8]) -> String {
    let mut escaped = String::with_capacity(target.len() + 16);
    let mut is_query = false;
    for chunk in target.utf8_chunks() {
        for character in chunk.valid().chars() {
            is_query |= character == '?';
            match (character, is_query) {
                ('#' | '<' | '>', _) | ('`', false) | ('"', true) => {
                    escaped.push_str(percent_encoding::percent_encode_byte(character as u8));
                }
                _ => escaped.push(character),
            }
        }
        escaped.extend(chunk.invalid().iter().copied().map(percent_encoding::percent_encode_byte));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_target_is_masked_however_the_input_is_split() {
        let sent = b"POST /<\xff?q=\"\xc3\xa9\" HTTP/1.1\r\nA: \"b\"\r\n\r\nGET /<";
        for size in 1..=sent.len() {
            let (mut input, mut masker) = (sent.to_vec(), Masker::at_request_start());
            input.chunks_mut(size).for_each(|piece| masker.mask(piece));
            assert_eq!(input, b"POST /__?q=____ HTTP/1.1\r\nA: \"b\"\r\n\r\nGET /<");

            let mut request = http::Request::post("/__?q=____").body(()).unwrap();
            masker.restore(&mut request).unwrap();
            assert_eq!(request.uri(), "/%3C%FF?q=%22é%22");
            assert_eq!(*as_sent(request.uri(), request.extensions()), b"/<\xff?q=\"\xc3\xa9\""[..]);
        }
    }

    #[test]
    fn the_rest_of_a_pipelined_head_is_not_taken_for_a_request_line() {
        for rest in [" \"abc\"\r\n\r\n", "W \"abc\"\r\n\r\n", " /\"abc\"\r\n\r\n"] {
            let mut input = rest.as_bytes().to_vec();
            Masker::at_request_start().mask(&mut input);
            assert_eq!(input, rest.as_bytes());
        }
    }
}
