//! The check of the reply parser that the fuzzer and a property test share.

use std::io;

use bytes::BytesMut;
use http::{HeaderMap, StatusCode};

use super::framing::Framing;
use super::head::{ReplyHead, read_reply};

#[derive(Debug, Default, PartialEq)]
struct Parsed {
    head: Option<(StatusCode, HeaderMap, bool)>,
    body: Vec<u8>,
    has_ended: bool,
    /// The input that was not used, or `None` if the reply is malformed.
    rest: Option<BytesMut>,
}

/// # Panics
///
/// If `reply` is parsed differently when it arrives in pieces of `piece_size` bytes.
pub fn check_reply_parser(reply: &[u8], piece_size: usize, answers_head: bool) {
    let whole = parse(std::iter::once(reply), answers_head);
    assert_eq!(parse(reply.chunks(piece_size), answers_head), whole);
    if whole.head.is_none() {
        assert!(whole.body.is_empty() && !whole.has_ended);
    }
}

fn parse<'a>(pieces: impl Iterator<Item = &'a [u8]>, answers_head: bool) -> Parsed {
    let (mut parsed, mut input, mut body_framing) = (Parsed::default(), BytesMut::new(), None);
    let read = |piece| -> io::Result<()> {
        input.extend_from_slice(piece);
        if body_framing.is_none()
            && let Some(ReplyHead { status, headers, framing, keep_alive }) =
                read_reply(&mut input, answers_head)?
        {
            (parsed.head, body_framing) = (Some((status, headers, keep_alive)), Some(framing));
        }
        if let Some(framing) = &mut body_framing {
            while let Some(data) = framing.take(&mut input)? {
                parsed.body.extend_from_slice(&data);
            }
        }
        Ok(())
    };
    let is_valid = { pieces }.try_for_each(read).is_ok();
    Parsed { has_ended: body_framing == Some(Framing::ENDED), rest: is_valid.then_some(input), ..parsed }
}
