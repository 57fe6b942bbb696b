//! A stand-in for both OpenFaaS watchdogs, to copy into an image.

fn main() -> std::process::ExitCode {
    funi_watchdog::standalone::main()
}
