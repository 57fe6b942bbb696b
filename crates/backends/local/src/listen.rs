//! Listens on an address that this machine may not have yet.

use std::io;
use std::net::{IpAddr, SocketAddr};

/// Listens on a free port of `ip`. Podman creates its bridge, and with it that address, only for its first container.
pub(crate) fn listen_ahead(ip: IpAddr) -> io::Result<tokio::net::TcpListener> {
    let address = SocketAddr::from((ip, 0));
    let socket = socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::STREAM, None)?;
    #[cfg(target_os = "linux")]
    socket.set_freebind_v4(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    tokio::net::TcpListener::from_std(socket.into())
}
