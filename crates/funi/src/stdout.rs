//! Standard output, for data. A reader that leaves early, as `head` does, is no error.

use std::io::{self, BufWriter, StdoutLock, Write};

use anyhow::Context;

pub(crate) fn print_with(
    write: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub(crate) fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    print_with(|out| out.write_all(text.as_ref()))
}
