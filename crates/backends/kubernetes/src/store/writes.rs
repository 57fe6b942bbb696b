//! What all of the store's writes have in common.

use std::time::Duration;

use funi_backend::StoreError;
use funi_model::Id;
use tokio::time::timeout;

use crate::api::ApiError;
use crate::cluster::Cluster;
use crate::objects::Objects;
use crate::state::State;

const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Waits until the watches show the effect of a write, so that the caller's next request sees it. The write is already
/// durable, so it is no error if they take too long.
pub(super) async fn until_visible(cluster: &Cluster, is_visible: impl Fn(&State) -> bool) {
    let _ = timeout(LONGEST_WAIT, cluster.until(is_visible)).await;
}

/// Does the same for a write to an object in the namespace of `id`.
pub(super) async fn until_mirrored(cluster: &Cluster, id: &Id, is_visible: impl Fn(&Objects) -> bool) {
    until_visible(cluster, |state| {
        state.namespaces.get(&id.namespace).is_none_or(|namespace| is_visible(&namespace.objects))
    })
    .await;
}

/// `what` reads like ``function `f` ``.
pub(super) fn store_error(error: &ApiError, what: String) -> StoreError {
    match error.code {
        Some(404) => StoreError::Absent(what),
        Some(409) => StoreError::Exists(what),
        _ if error.is_rejection() => StoreError::Refused(error.to_string()),
        _ => StoreError::Failed(error.to_string()),
    }
}
