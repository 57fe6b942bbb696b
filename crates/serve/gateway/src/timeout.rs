//! Chooses the timeout of a call, by the rules of the watchdog.

use std::fmt;
use std::time::Duration;

use funi_model::{CallTimeout, Code, ProcessMode, Workload};
use funi_proxy::Deadline;
use funi_proxy::headers::accepts_stream;
use http::HeaderMap;
use tokio::time::Instant;

/// The watchdog's default.
const DEFAULT_WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a call may take, and which setting says so.
#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    setting: CallTimeout,
    /// How long the reply may take to begin if the function sets no timeout.
    default: Duration,
}

impl Timeout {
    pub(crate) fn of(workload: &Workload, request: &HeaderMap, default: Duration) -> Self {
        // An image may carry its timeouts inside, where the gateway cannot see them.
        let is_image = workload.code.is_image();
        let setting = match workload.timeouts.call {
            CallTimeout::Unset if is_image => CallTimeout::Off,
            CallTimeout::Exec(exec) if is_server(&workload.code) && accepts_stream(request) => {
                match workload.timeouts.write {
                    Some(Duration::ZERO) => CallTimeout::Off,
                    Some(write) => CallTimeout::Write(write),
                    None if is_image => CallTimeout::Off,
                    None if exec < DEFAULT_WRITE_TIMEOUT => CallTimeout::Write(DEFAULT_WRITE_TIMEOUT),
                    None => CallTimeout::Exec(exec),
                }
            }
            setting => setting,
        };
        Self { setting, default }
    }

    /// The deadline of a call that a replica gets now. The wait for a replica has a limit of its own.
    pub(crate) fn deadline(self) -> Deadline {
        let after = |duration| Instant::now().checked_add(duration);
        match self.setting {
            CallTimeout::Exec(limit) | CallTimeout::Write(limit) => after(limit).map(Deadline::LastByte),
            CallTimeout::Unset => after(self.default).map(Deadline::FirstByte),
            CallTimeout::Off => None,
        }
        .unwrap_or(Deadline::Never)
    }
}

/// Whether the code is an HTTP server. A caller's `Accept` cannot lift the `exec_timeout` of anything else.
fn is_server(code: &Code) -> bool {
    match code {
        Code::Starlark(_) => false,
        Code::Process(process) => process.mode == ProcessMode::Http,
        Code::Source(_) | Code::HandlerImage(_) | Code::RepositoryImage | Code::Image(_) => true,
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.setting {
            CallTimeout::Exec(limit) => write!(f, "{limit:?} (exec_timeout)"),
            CallTimeout::Write(limit) => write!(f, "{limit:?} (write_timeout)"),
            CallTimeout::Unset | CallTimeout::Off => {
                write!(f, "{:?} (set exec_timeout to allow more)", self.default)
            }
        }
    }
}
