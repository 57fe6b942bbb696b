//! Breaks the deadlock between a function that replies while it reads, and a caller that reads only once
//! it has sent everything, as most HTTP clients do. The rest of such an upload waits in a temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Body;

/// Socket buffers take an upload up to this size without help.
const SMALL: u64 = 64 << 10;
/// Spooling starts once a function that has begun its reply leaves the upload unread for this long.
const STALL: Duration = Duration::from_millis(200);
/// The most that the file holds. Beyond that, the caller has to wait.
const CAPACITY: u64 = 1 << 30;
const CHUNK: u64 = 256 << 10;
/// How long the rest of an upload that nobody wants is still read.
const LINGER: Duration = Duration::from_secs(5);

/// Tells the spool that the reply has begun.
#[derive(Clone, Default)]
pub(crate) struct Replying(Arc<AtomicBool>);

impl Replying {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Routes a large body, or one of unknown length, through the spool.
pub(crate) fn attach(body: &mut Body) -> Option<Replying> {
    let remaining = body.size_hint().exact();
    if remaining.is_some_and(|length| length <= SMALL) {
        return None;
    }
    let (sender, chunks) = mpsc::channel(1);
    let upload = std::mem::replace(body, Body::new(Spooled { chunks, remaining }));
    let replying = Replying::default();
    let watched = replying.clone();
    tokio::spawn(async move {
        if let Err(error) = pump(upload, &sender, &watched).await {
            // The function may have stopped reading.
            let _ = sender.send(Err(error)).await;
        }
    });
    Some(replying)
}

type Sender = mpsc::Sender<io::Result<Bytes>>;

async fn pump(upload: Body, function: &Sender, replying: &Replying) -> io::Result<()> {
    let mut upload = upload.into_data_stream().fuse();
    loop {
        tokio::select! {
            biased;
            room = function.reserve() => {
                let Ok(room) = room else { break };
                let Some(chunk) = upload.next().await else { break };
                room.send(Ok(chunk?));
            }
            () = sleep(STALL) => if replying.0.load(Ordering::Relaxed) {
                let mut backlog = Backlog { file: Arc::new(tempfile::tempfile()?), read: 0, written: 0 };
                loop {
                    tokio::select! {
                        biased;
                        room = function.reserve() => match room {
                            Ok(room) if backlog.read < backlog.written => room.send(Ok(backlog.pop().await?)),
                            _ => break,
                        },
                        Some(chunk) = upload.next(), if backlog.written < CAPACITY => backlog.push(chunk?).await?,
                    }
                }
            },
        }
    }
    // Closing a connection with unread data resets it, and the caller would lose the function's reply.
    let _ = tokio::time::timeout(LINGER, async { while let Some(Ok(_)) = upload.next().await {} }).await;
    Ok(())
}

struct Backlog {
    file: Arc<File>,
    read: u64,
    written: u64,
}

impl Backlog {
    async fn push(&mut self, chunk: Bytes) -> io::Result<()> {
        let (file, offset) = (Arc::clone(&self.file), self.written);
        self.written += chunk.len() as u64;
        spawn_blocking(move || file.write_all_at(&chunk, offset)).await?
    }

    async fn pop(&mut self) -> io::Result<Bytes> {
        let (file, offset) = (Arc::clone(&self.file), self.read);
        let length = CHUNK.min(self.written - offset);
        self.read += length;
        let mut chunk = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        spawn_blocking(move || file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())).await?
    }
}

struct Spooled {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    remaining: Option<u64>,
}

impl http_body::Body for Spooled {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = ready!(self.chunks.poll_recv(cx));
        if let (Some(Ok(chunk)), Some(remaining)) = (&chunk, &mut self.remaining) {
            *remaining = remaining.saturating_sub(chunk.len() as u64);
        }
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
