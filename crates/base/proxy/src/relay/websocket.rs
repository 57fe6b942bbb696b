//! Follows WebSocket frames (RFC 6455, section 5.2) just far enough to notice a Close frame.

const OPCODE_CLOSE: u8 = 8;

/// Watches the bytes of one direction.
#[derive(Default)]
pub(super) struct CloseDetector {
    /// The part of the next frame's header that has arrived.
    header: Vec<u8>,
    /// What is left of the current frame's masking key and payload.
    to_skip: u64,
}

impl CloseDetector {
    /// Returns whether a Close frame begins in `data`.
    pub(super) fn finds_close(&mut self, mut data: &[u8]) -> bool {
        loop {
            let skipped = usize::try_from(self.to_skip).map_or(data.len(), |count| count.min(data.len()));
            self.to_skip -= skipped as u64;
            let Some((&byte, rest)) = data[skipped..].split_first() else { return false };
            data = rest;
            self.header.push(byte);
            let [first, second, extended @ ..] = &self.header[..] else { continue };
            if first & 0x0f == OPCODE_CLOSE {
                return true;
            }
            let length = match (second & 0x7f, extended.len()) {
                (126, 2) | (127, 8) => extended.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)),
                (126 | 127, _) => continue,
                (length, _) => length.into(),
            };
            self.to_skip = length.saturating_add(if second & 0x80 == 0 { 0 } else { 4 });
            self.header.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn payloads_of_every_length_encoding_are_not_taken_for_a_close() {
        let frames = [
            &[0x82, 0x82][..],
            &[0x88; 4 + 2],
            &[0x82, 126, 1, 0],
            &[0x88; 256],
            &[0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0],
            &vec![0x88; 65_536],
            &[0x89, 0],
        ]
        .concat();
        for size in [1, 3, 100_000] {
            let mut detector = CloseDetector::default();
            assert!(!frames.chunks(size).any(|piece| detector.finds_close(piece)));
            assert!(detector.finds_close(&[0x88, 0]));
        }
    }
}
