//! Finds a reply's body, and its end, in what a connection has read (RFC 9112, sections 6.3 and 7.1).

use std::io;

use bytes::{Buf, Bytes, BytesMut};

/// The limit for the line before a chunk, and for each trailer.
const LONGEST_LINE: usize = 16 << 10;

/// What the parser expects next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// This many bytes, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes, and then a line break.
    Chunk(u64),
    Trailers,
}

impl Framing {
    pub(super) const ENDED: Self = Self::Length(0);

    /// Takes the next piece of the body from `input`. `None` means that it has ended, or needs more input.
    pub(super) fn take(&mut self, input: &mut BytesMut) -> io::Result<Option<Bytes>> {
        while !input.is_empty() {
            match self {
                Self::Length(0) => break,
                Self::UntilClose => return Ok(Some(input.split().freeze())),
                Self::Chunk(0) | Self::ChunkSize | Self::Trailers => {
                    let Some(end) = input.iter().take(LONGEST_LINE).position(|&byte| byte == b'\n') else {
                        return if input.len() < LONGEST_LINE {
                            Ok(None)
                        } else {
                            Err(malformed("a chunk's line is too long"))
                        };
                    };
                    *self = self.after(&input[..=end])?;
                    input.advance(end + 1);
                }
                Self::Length(left) | Self::Chunk(left) => {
                    let count = usize::try_from(*left).map_or(input.len(), |left| left.min(input.len()));
                    *left -= count as u64;
                    return Ok(Some(input.split_to(count).freeze()));
                }
            }
        }
        Ok(None)
    }

    fn after(self, line: &[u8]) -> io::Result<Self> {
        match (self, line) {
            (Self::Trailers, b"\r\n") => Ok(Self::ENDED),
            (Self::Trailers, _) => Ok(Self::Trailers),
            (Self::Chunk(_), b"\r\n") => Ok(Self::ChunkSize),
            (Self::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line) {
                    Ok(httparse::Status::Complete((_, 0))) => Ok(Self::Trailers),
                    Ok(httparse::Status::Complete((_, size))) => Ok(Self::Chunk(size)),
                    _ => Err(malformed("a chunk's size is not a number")),
                }
            }
            _ => Err(malformed("a chunk is not as long as it says")),
        }
    }
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its reply is not valid HTTP: {cause}"))
}
