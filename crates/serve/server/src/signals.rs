//! What signals ask of a process that serves.

use std::io::IsTerminal;

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Stop,
    Reload,
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    had_terminal: bool,
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        // A limit on the size of files then fails the write, as a full disk does, instead of ending the process.
        drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            had_terminal: has_terminal(),
        })
    }

    /// SIGHUP asks for a reload, unless it says that the process's terminal has been closed.
    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.terminate.recv() => Request::Stop,
            _ = self.hangup.recv() => if self.had_terminal && !has_terminal() { Request::Stop } else { Request::Reload },
        }
    }

    /// Waits for a signal that asks to stop, and ignores the others.
    pub async fn stop(&mut self) {
        while self.next().await != Request::Stop {}
    }

    /// Runs `work`, unless another signal asks to stop before it has ended. A closed terminal sends SIGHUP more than
    /// once, so that signal does not count here.
    pub async fn unless_stopped_again(&mut self, work: impl Future<Output = ()>) {
        tokio::select! {
            () = work => {}
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// A terminal that has been closed no longer counts as one. `nohup` leads both outputs away from the terminal.
fn has_terminal() -> bool {
    std::io::stderr().is_terminal() || std::io::stdout().is_terminal()
}
