//! Asks JetStream whether the account has room left.

use async_nats::jetstream::Context;
use async_nats::jetstream::response::Response;
use funi_backend::QueueError;
use serde::Deserialize;

use super::streams::failed;

/// The library's own type for this reply requires fields that NATS 2.9 does not send.
#[derive(Deserialize)]
struct Account {
    storage: u64,
    limits: Limits,
}

#[derive(Deserialize)]
struct Limits {
    /// It is negative if there is no limit, and zero if the limits are set for each tier instead.
    max_storage: i64,
}

pub(super) async fn check_space(context: &Context) -> Result<(), QueueError> {
    match context.request("INFO", &()).await.map_err(failed)? {
        Response::Err { error } => Err(failed(error)),
        Response::Ok(Account { storage, limits: Limits { max_storage } }) => {
            let is_full = max_storage > 0 && storage >= max_storage.unsigned_abs();
            if is_full { Err(QueueError::NoSpace) } else { Ok(()) }
        }
    }
}
