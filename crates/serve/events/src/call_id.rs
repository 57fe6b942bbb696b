//! The ids of queued calls.

use std::cell::RefCell;
use std::time::SystemTime;

use uuid::Uuid;

/// A UUID of version 7. Ids that grow with time keep the queue's index cheap to append to.
pub(crate) fn new_id() -> Result<Uuid, getrandom::Error> {
    thread_local!(static RANDOM: RefCell<Vec<[u8; 10]>> = const { RefCell::new(Vec::new()) });
    let random = RANDOM.with_borrow_mut(|stock| {
        if stock.is_empty() {
            let mut fresh = vec![[0; 10]; 64];
            getrandom::fill(fresh.as_flattened_mut())?;
            *stock = fresh;
        }
        stock.pop().ok_or(getrandom::Error::UNEXPECTED)
    })?;
    let milliseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    Ok(uuid::Builder::from_unix_timestamp_millis(milliseconds.try_into().unwrap_or_default(), &random)
        .into_uuid())
}
