//! Keep-alive connections to one server.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep};

use crate::Body;

/// Shorter than any common server's keep-alive time, so a call never races the server's close.
const IDLE_TIME: Duration = Duration::from_millis(750);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub(crate) type Connection = SendRequest<Body>;

pub(crate) struct Pool {
    address: Address,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first.
    connections: VecDeque<(Connection, Instant)>,
    sweeping: bool,
}

impl Pool {
    pub(crate) fn new(address: Address) -> Arc<Self> {
        Arc::new(Self { address, idle: Mutex::default() })
    }

    pub(crate) fn take(&self) -> Option<Connection> {
        let connections = &mut self.idle.lock().connections;
        std::iter::from_fn(|| connections.pop_back())
            .map(|(connection, _)| connection)
            .find(Connection::is_ready)
    }

    pub(crate) async fn connect(&self) -> io::Result<Connection> {
        match &self.address {
            Address::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                handshake(stream).await
            }
            Address::Unix(path) => handshake(connect_unix(path).await?).await,
        }
    }

    /// Takes back a connection whose reply has been read.
    pub(crate) fn put(self: &Arc<Self>, mut connection: Connection) {
        if connection.is_ready() {
            let mut idle = self.idle.lock();
            idle.connections.push_back((connection, Instant::now()));
            if !std::mem::replace(&mut idle.sweeping, true) {
                tokio::spawn(sweep(Arc::downgrade(self)));
            }
        } else if !connection.is_closed() {
            // A server may answer before it has read the whole request.
            let pool = Arc::clone(self);
            tokio::spawn(async move {
                if connection.ready().await.is_ok() {
                    pool.put(connection);
                }
            });
        }
    }
}

/// Unlike TCP, a Unix socket does not wait for room in a full backlog.
async fn connect_unix(path: &PathBuf) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                sleep(Duration::from_millis(1)).await;
            }
            connected => return connected,
        }
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> io::Result<Connection> {
    // Some programs compare header names by case, and expect the usual one.
    let (sender, driver) = http1::Builder::new()
        .title_case_headers(true)
        .writev(false)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    Ok(sender)
}

/// Closes idle connections, and ends with the last of them so that an unused pool costs no timer.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(IDLE_TIME / 3).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        while idle.connections.pop_front_if(|(_, since)| since.elapsed() >= IDLE_TIME).is_some() {}
        if idle.connections.is_empty() {
            idle.sweeping = false;
            return;
        }
    }
}
