//! The allocator.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator gives freed pages back only while it is in use, so an idle process would keep its peak.
pub(crate) async fn keep_returning() -> std::convert::Infallible {
    tokio::time::sleep(Duration::from_secs(1)).await;
    loop {
        return_unused();
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}

/// Returns the pages that this thread has emptied, and those that no thread owns.
#[expect(unsafe_code, reason = "the allocator's crate has no safe form of this call")]
pub(crate) fn return_unused() {
    // SAFETY: `mi_collect` takes no pointer, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
