//! Notices quickly when a program that is starting can take calls.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

/// Repeats `check` until it passes. The pause is a thirtieth of the time waited so far, so a quick start
/// is seen within a millisecond and a slow one costs few checks.
pub async fn until<Check: Future<Output = bool>>(mut check: impl FnMut() -> Check) {
    let start = Instant::now();
    while !check().await {
        sleep((start.elapsed() / 30).min(Duration::from_millis(250))).await;
    }
}

pub async fn until_listening(address: SocketAddr) {
    until(|| is_listening(address)).await;
}

pub async fn is_listening(address: SocketAddr) -> bool {
    // A socket connects to itself if the kernel gives it the same local port that it is connecting to.
    let is_foreign = |stream: TcpStream| stream.local_addr().is_ok_and(|local| local != address);
    TcpStream::connect(address).await.is_ok_and(is_foreign)
}

/// The address at which this machine reaches a listener, which may listen on all addresses.
pub fn reachable(listening: SocketAddr) -> SocketAddr {
    if listening.ip().is_unspecified() {
        (std::net::Ipv4Addr::LOCALHOST, listening.port()).into()
    } else {
        listening
    }
}
