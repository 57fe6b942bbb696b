//! Turns what a program prints into log lines.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::mask::Mask;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub type LogSink = Arc<dyn Fn(Stream, &str) + Send + Sync>;

/// Where a program's output goes, one line at a time.
#[derive(Clone)]
pub struct Lines {
    pub sink: LogSink,
    /// A line of more bytes than this is logged in pieces. A piece never ends inside a character or a secret.
    pub longest: u64,
    pub mask: Arc<Mask>,
}

/// The most bytes that one UTF-8 character takes.
const LONGEST_CHARACTER: usize = 4;

impl Lines {
    pub const DEFAULT_LONGEST: u64 = 64 << 10;

    pub fn new(sink: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), longest: Self::DEFAULT_LONGEST, mask: Arc::default() }
    }

    /// Logs one line, with its secrets masked.
    pub fn write(&self, stream: Stream, line: &str) {
        (self.sink)(stream, &self.mask.apply(line));
    }

    /// Logs everything that `output` gives, and returns at its end.
    pub async fn copy(self, output: impl AsyncRead + Unpin, stream: Stream) {
        let longest = usize::try_from(self.longest).unwrap_or(usize::MAX).max(LONGEST_CHARACTER);
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        loop {
            // A cut can only be judged once the secret or character that it might divide has been read in full.
            let lookahead = self.mask.longest().max(LONGEST_CHARACTER);
            let room = longest.saturating_add(lookahead).saturating_sub(line.len());
            let has_ended =
                !matches!((&mut output).take(room as u64).read_until(b'\n', &mut line).await, Ok(1..));
            let is_whole = has_ended || line.ends_with(b"\n");
            let has_line_break = line.ends_with(b"\n");
            while is_whole && line.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            if has_line_break && line.is_empty() {
                self.write(stream, "");
            }
            while line.len() >= if is_whole { 1 } else { longest.saturating_add(lookahead) } {
                let cut = self.cut(&line, longest);
                self.write(stream, &String::from_utf8_lossy(&line[..cut]));
                line.drain(..cut);
            }
            if has_ended {
                return;
            }
            // A program that prints without pause must not hold up the calls that share this thread.
            tokio::task::consume_budget().await;
        }
    }

    /// Where the first piece of `line` ends.
    fn cut(&self, line: &[u8], longest: usize) -> usize {
        if line.len() <= longest {
            return line.len();
        }
        let begins_character = |at: &usize| line[*at] & 0xC0 != 0x80;
        let cut = (1..=longest).rev().take(LONGEST_CHARACTER).find(begins_character).unwrap_or(longest);
        self.mask.cut_between_secrets(line, cut)
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    async fn logged(output: &str, longest: u64, secret: &str) -> Vec<String> {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&seen);
        let lines = Lines { longest, ..Lines::new(move |_, line| sink.lock().push(line.to_owned())) };
        lines.mask.add([&secret.into()]);
        lines.copy(output.as_bytes(), Stream::Stdout).await;
        seen.lock().clone()
    }

    #[tokio::test]
    async fn long_blank_and_unended_lines_are_logged_whole() {
        assert_eq!(logged("a\r\nbcdefg\n\nh", 4, "").await, ["a", "bcde", "fg", "", "h"]);
    }

    #[tokio::test]
    async fn no_cut_divides_a_secret_or_a_character() {
        for secret in ["hunter2", "pässwörd-longer-than-a-piece"] {
            for padding in 0..40 {
                let text = format!(
                    "{}{secret}{secret}日本語🦀{secret}.",
                    "é".repeat(padding / 2) + &"x".repeat(padding % 2)
                );
                let pieces = logged(&format!("{text}\n"), 10, secret).await;
                assert_eq!(pieces.concat(), text.replace(secret, "[secret]"), "{pieces:?}");
            }
        }
    }
}
