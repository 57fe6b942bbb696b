//! The gateway's second address, on the network of this machine's containers, which cannot reach loopback.

use std::sync::{Arc, OnceLock};

use funi_api::{Front, Hosts};
use funi_local::{Door, listen_ahead};
use funi_proxy::Listener;
use tokio_util::sync::CancellationToken;

/// The front, and what stops it, are given later: they are made from the backend that needs this door.
pub(super) fn to(front: Arc<OnceLock<(Front, CancellationToken)>>) -> Door {
    Box::new(move |bridge| {
        let (front, stop) = front.wait().clone();
        let listener = listen_ahead(bridge)?;
        let address = listener.local_addr()?;
        let front = Front { hosts: Hosts::Loopback(vec![bridge.to_string()]), ..front };
        tokio::spawn(funi_proxy::serve(Listener::Tcp(listener), Arc::new(front), stop));
        Ok(address)
    })
}
