//! The gateway's second address, on the network of this machine's containers, which cannot reach loopback.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

use funi_control::{Front, Hosts};
use funi_local::Door;
use funi_proxy::Listener;
use socket2::{Domain, Socket, Type};
use tokio_util::sync::CancellationToken;

/// The front, and what stops it, are given later: they are made from the backend that needs this door.
pub(super) fn to(front: Arc<OnceLock<(Front, CancellationToken)>>) -> Door {
    Box::new(move |bridge| {
        let (front, stop) = front.wait().clone();
        let listener = listen(bridge)?;
        let address = listener.local_addr()?;
        let front = Front { hosts: Hosts::Loopback(vec![bridge.to_string()]), ..front };
        tokio::spawn(funi_proxy::serve(Listener::Tcp(listener), Arc::new(front), stop));
        Ok(address)
    })
}

fn listen(bridge: IpAddr) -> io::Result<tokio::net::TcpListener> {
    let address = SocketAddr::from((bridge, 0));
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // The bridge may not exist until its first container does.
    #[cfg(target_os = "linux")]
    socket.set_freebind_v4(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    tokio::net::TcpListener::from_std(socket.into())
}
