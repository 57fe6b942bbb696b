//! Copies bytes both ways after a protocol switch, and finds out whether the function broke the tunnel off.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use super::websocket::CloseDetector;
use crate::upstream::Switched;

const BUFFER_SIZE: usize = 8 << 10;

/// Why copying in one direction ended.
enum End {
    SourceClosed,
    SourceFailed(io::Error),
    DestinationFailed,
}

/// Fails only if the function ended the tunnel by an error, or ended a WebSocket without a Close frame.
pub(super) async fn run(caller: OnUpgrade, function: Switched, is_websocket: bool) -> io::Result<()> {
    let (Ok(caller), Some(function)) = (caller.await, function.take()) else { return Ok(()) };
    let (from_caller, to_caller) = split(TokioIo::new(caller));
    let (from_function, to_function) = split(function.stream);
    let from_function = AsyncReadExt::chain(&function.input[..], from_function);

    let awaits_close_frame = AtomicBool::new(is_websocket);
    let mut upstream = pin!(copy(from_caller, to_function, &awaits_close_frame));
    let mut downstream = pin!(copy(from_function, to_caller, &awaits_close_frame));
    let end = tokio::select! {
        biased;
        end = &mut upstream => match end {
            End::DestinationFailed => downstream.await,
            End::SourceFailed(_) => return Ok(()),
            End::SourceClosed => {
                // The caller may still be reading.
                downstream.await;
                return Ok(());
            }
        },
        end = &mut downstream => {
            if matches!(end, End::SourceClosed) && !awaits_close_frame.load(Ordering::Relaxed) {
                upstream.await;
            }
            end
        }
    };
    let lacks_close_frame = awaits_close_frame.load(Ordering::Relaxed);
    match end {
        End::SourceFailed(error) if lacks_close_frame || !is_websocket => Err(error),
        End::SourceClosed if lacks_close_frame => {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it dropped a WebSocket without a Close frame"))
        }
        _ => Ok(()),
    }
}

async fn copy(
    mut source: impl AsyncRead + Unpin,
    mut destination: impl AsyncWrite + Unpin,
    awaits_close_frame: &AtomicBool,
) -> End {
    let (mut buffer, mut detector) = (vec![0; BUFFER_SIZE], CloseDetector::default());
    loop {
        let data = match source.read(&mut buffer).await {
            Ok(0) => {
                // If the destination is gone too, the other direction finds that out.
                let _ = destination.shutdown().await;
                return End::SourceClosed;
            }
            Ok(count) => &buffer[..count],
            Err(error) => return End::SourceFailed(error),
        };
        if awaits_close_frame.load(Ordering::Relaxed) && detector.finds_close(data) {
            awaits_close_frame.store(false, Ordering::Relaxed);
        }
        if destination.write_all(data).await.is_err() || destination.flush().await.is_err() {
            return End::DestinationFailed;
        }
    }
}
