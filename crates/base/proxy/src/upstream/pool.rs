//! Keep-alive connections to one server.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::sleep;
use tokio_util::io::poll_read_buf;

/// A pod whose node is gone refuses nothing, and the call should go to another.
const CONNECT_TIME: Duration = Duration::from_millis(3500);

/// An idle connection is closed at its third sweep. That is sooner than any common server's keep-alive time
/// ends, so a call never races the server's close.
const SWEEP_PERIOD: Duration = Duration::from_millis(250);
const SWEEPS_KEPT: u64 = 3;

const SMALL_READ: usize = 4 << 10;
const LARGE_READ: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Connection {
    pub(crate) stream: Box<dyn Stream>,
    /// Read, and not yet used.
    pub(crate) input: BytesMut,
    /// Not yet written.
    pub(super) output: BytesMut,
    /// Doubles while reads fill it.
    read_size: usize,
    pool: Weak<Pool>,
}

impl Connection {
    /// Appends to `input`. Zero is the end of the stream.
    pub(super) fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.input.capacity() - self.input.len() < self.read_size / 2 {
            self.input.reserve(self.read_size);
        }
        let count = ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input))?;
        if self.input.len() == self.input.capacity() {
            self.read_size = LARGE_READ.min(self.read_size * 2);
        }
        Poll::Ready(Ok(count))
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.output.advance(count),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Returns it to its pool, after a whole exchange.
    pub(super) fn release(self: Box<Self>) {
        // Bytes beyond the reply would be taken for the next one.
        let Some(pool) = self.pool.upgrade().filter(|_| self.input.is_empty()) else { return };
        let mut idle = pool.idle.lock();
        let sweeps = idle.sweeps;
        idle.connections.push_back((self, sweeps));
        if !std::mem::replace(&mut idle.sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(&pool)));
        }
    }
}

pub(super) struct Pool {
    address: Address,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first, each with the count of sweeps at its return.
    connections: VecDeque<(Box<Connection>, u64)>,
    sweeps: u64,
    sweeping: bool,
}

impl Pool {
    pub(super) fn new(address: Address) -> Arc<Self> {
        Arc::new(Self { address, idle: Mutex::default() })
    }

    pub(super) fn take(&self) -> Option<Box<Connection>> {
        // An idle connection has something to read only if its server has closed it, or is out of step.
        let is_silent = |connection: &mut Connection| {
            connection.poll_read(&mut Context::from_waker(Waker::noop())).is_pending()
        };
        loop {
            let (mut connection, _) = self.idle.lock().connections.pop_back()?;
            if is_silent(&mut connection) {
                return Some(connection);
            }
        }
    }

    pub(super) async fn connect(self: &Arc<Self>) -> io::Result<Box<Connection>> {
        let stream: Box<dyn Stream> = match &self.address {
            Address::Tcp(address) => {
                let stream = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(address)).await??;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
            Address::Unix(path) => Box::new(connect_unix(path).await?),
        };
        let (input, output) = Default::default();
        Ok(Box::new(Connection { stream, input, output, read_size: SMALL_READ, pool: Arc::downgrade(self) }))
    }
}

/// Unlike TCP, a Unix socket does not wait for room in a full backlog.
async fn connect_unix(path: &Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(Duration::from_millis(1)).await,
            connected => return connected,
        }
    }
}

/// Closes idle connections, and ends with the last of them so that an unused pool costs no timer.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_PERIOD).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        idle.sweeps += 1;
        let sweeps = idle.sweeps;
        while idle.connections.pop_front_if(|(_, since)| sweeps - *since >= SWEEPS_KEPT).is_some() {}
        if idle.connections.is_empty() {
            idle.sweeping = false;
            return;
        }
    }
}
