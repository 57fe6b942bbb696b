//! Turns what a program prints into log lines.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub type LogSink = Arc<dyn Fn(Stream, &str) + Send + Sync>;

#[derive(Clone)]
pub struct Lines {
    pub sink: LogSink,
    /// A line of more bytes than this is logged in pieces.
    pub longest: u64,
}

impl Lines {
    pub const DEFAULT_LONGEST: u64 = 64 << 10;

    pub fn new(sink: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), longest: Self::DEFAULT_LONGEST }
    }

    pub async fn copy(self, output: impl AsyncRead + Unpin, stream: Stream) {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while let Ok(1..) = (&mut output).take(self.longest).read_until(b'\n', &mut line).await {
            (self.sink)(stream, String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']));
            line.clear();
            // A program that prints without pause must not hold up the calls that share this thread.
            tokio::task::consume_budget().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn long_and_unended_lines_are_logged_whole() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&seen);
        let lines = Lines { longest: 4, ..Lines::new(move |_, line| sink.lock().push(line.to_owned())) };
        lines.copy(&b"a\r\nbcdefg\nh"[..], Stream::Stdout).await;
        assert_eq!(*seen.lock(), ["a", "bcde", "fg", "h"]);
    }
}
