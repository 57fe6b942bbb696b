//! Log lines in the watchdogs' format, which users' log queries match.

use std::fmt;
use std::io::{self, Write};

use funi_host::{Lines, Stream};
use jiff::Timestamp;
use jiff::tz::Offset;

macro_rules! log {
    ($($message:tt)*) => {
        $crate::standalone::log::dated(funi_host::Stream::Stderr, format_args!($($message)*))
    };
}
pub(super) use log;

pub(super) fn dated(stream: Stream, message: fmt::Arguments<'_>) {
    let now = Offset::UTC.to_datetime(Timestamp::now());
    let (date, time) = ((now.year(), now.month(), now.day()), (now.hour(), now.minute(), now.second()));
    let line = format!(
        "{}/{:02}/{:02} {:02}:{:02}:{:02} {message}\n",
        date.0, date.1, date.2, time.0, time.1, time.2
    );
    write(stream, line.as_bytes());
}

/// One write for each line keeps lines whole. A log that cannot be written must not fail calls.
pub(super) fn write(stream: Stream, text: &[u8]) {
    let _ = match stream {
        Stream::Stdout => io::stdout().write_all(text),
        Stream::Stderr => io::stderr().write_all(text),
    };
}

pub(super) fn program_output(prefixed: bool, longest_line: u64) -> Lines {
    let lines = Lines::new(move |stream, text| match stream {
        _ if !prefixed => write(stream, format!("{text}\n").as_bytes()),
        Stream::Stdout => dated(stream, format_args!("stdout: {text}")),
        Stream::Stderr => dated(stream, format_args!("stderr: {text}")),
    });
    Lines { longest: longest_line, ..lines }
}
