//! Keep-alive connections to one server.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::io::poll_read_buf;

/// A pod whose node is gone refuses nothing, and the call should go to another.
const CONNECT_TIME: Duration = Duration::from_millis(3500);

/// An idle connection is closed at the first sweep after this time. That is sooner than any common server's
/// keep-alive time ends, so a call does not race the server's close.
const IDLE_TIME: Duration = Duration::from_millis(500);
const SWEEP_PERIOD: Duration = Duration::from_millis(250);

/// How long after its reply a server that does not keep connections open is expected to have closed one.
const CLOSE_TIME: Duration = Duration::from_millis(25);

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
    pub(super) output: BytesMut,
    /// How much of `output` has been written.
    pub(super) written: usize,
    /// When it last returned to the pool.
    released: Option<Instant>,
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
        while self.written < self.output.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn clear_output(&mut self) {
        self.output.clear();
        self.written = 0;
    }

    pub(super) fn is_reused(&self) -> bool {
        self.released.is_some()
    }

    /// An idle connection has something to read only if its server has closed it, or sent a stray reply.
    fn is_open(&mut self) -> bool {
        self.poll_read(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Waits until the server has had [`CLOSE_TIME`] to close this idle connection.
    async fn stays_open(&mut self) -> bool {
        let limit = self.released.unwrap_or_else(Instant::now) + CLOSE_TIME;
        timeout_at(limit, poll_fn(|cx| self.poll_read(cx))).await.is_err()
    }

    /// Returns the connection to its pool, after a whole exchange.
    pub(super) fn release(mut self: Box<Self>) {
        // Bytes beyond the reply would be taken for the next one.
        let Some(pool) = self.pool.upgrade().filter(|_| self.input.is_empty()) else { return };
        self.clear_output();
        let mut idle = pool.idle.lock();
        if self.released.replace(Instant::now()).is_some() {
            idle.keep_alive = KeepAlive::Works;
        }
        idle.connections.push_back(self);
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
    /// Oldest first.
    connections: VecDeque<Box<Connection>>,
    keep_alive: KeepAlive,
    sweeping: bool,
}

/// Whether the server keeps a connection open after a reply without `Connection: close`. uWSGI does not.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum KeepAlive {
    #[default]
    Unknown,
    /// It has answered twice on one connection.
    Works,
    Broken,
}

impl Pool {
    pub(super) fn new(address: Address) -> Arc<Self> {
        Arc::new(Self { address, idle: Mutex::default() })
    }

    /// An idle connection, or else a new one. A request that cannot be repeated would fail if the server
    /// closed its connection just then, so it reuses one only if the server is seen to keep them open.
    pub(super) async fn connection(self: &Arc<Self>, is_repeatable: bool) -> io::Result<Box<Connection>> {
        while let Some((mut connection, keep_alive)) = self.newest_idle() {
            let is_usable = match keep_alive {
                KeepAlive::Unknown if !is_repeatable => Box::pin(connection.stays_open()).await,
                KeepAlive::Broken if !is_repeatable => false,
                _ => connection.is_open(),
            };
            if is_usable {
                return Ok(connection);
            }
            self.note_unannounced_close();
        }
        Box::pin(self.connect()).await
    }

    fn newest_idle(&self) -> Option<(Box<Connection>, KeepAlive)> {
        let mut idle = self.idle.lock();
        Some((idle.connections.pop_back()?, idle.keep_alive))
    }

    pub(super) fn note_unannounced_close(&self) {
        let mut idle = self.idle.lock();
        if idle.keep_alive == KeepAlive::Unknown {
            idle.keep_alive = KeepAlive::Broken;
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
        Ok(Box::new(Connection {
            stream,
            input,
            output,
            written: 0,
            released: None,
            read_size: SMALL_READ,
            pool: Arc::downgrade(self),
        }))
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
        let is_old =
            |connection: &mut Box<Connection>| connection.released.is_none_or(|at| at.elapsed() >= IDLE_TIME);
        while idle.connections.pop_front_if(is_old).is_some() {}
        if idle.connections.is_empty() {
            idle.sweeping = false;
            return;
        }
    }
}
