//! The log of a serving command, on standard error: each line is prefixed by its function, or is JSON.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anstream::AutoStream;
use clap::builder::styling::{AnsiColor, Style};
use funi_model::{Diagnostic, printable};
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};

/// Lines that may wait for a slow reader. Beyond them lines are dropped, so logging never holds up a call.
const BACKLOG: usize = 4096;
const COLOURS: [AnsiColor; 4] = [AnsiColor::Cyan, AnsiColor::Magenta, AnsiColor::Blue, AnsiColor::Green];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

enum Message {
    Line(String),
    Flush(mpsc::Sender<()>),
}

/// Dropping it writes what is still waiting.
pub(crate) struct Logging(SyncSender<Message>);

pub(crate) fn start(format: Format) -> anyhow::Result<Logging> {
    let (sender, messages) = mpsc::sync_channel(BACKLOG);
    std::thread::Builder::new().name("log".into()).spawn(move || {
        let mut stderr = AutoStream::auto(std::io::stderr());
        for message in messages {
            // There is nowhere to report that the log cannot be written.
            match message {
                Message::Line(line) => drop(stderr.write_all(line.as_bytes())),
                Message::Flush(done) => drop(done),
            }
        }
    })?;
    tracing::subscriber::set_global_default(Logger {
        format,
        sender: sender.clone(),
        dropped: AtomicU64::new(0),
    })?;
    Ok(Logging(sender))
}

/// Logs a package's fault with its snippet.
pub(crate) fn report(diagnostic: &Diagnostic) {
    let (report, message) = (diagnostic.render(true), diagnostic.summary());
    if diagnostic.is_error() {
        tracing::error!(report, "{message}");
    } else {
        tracing::warn!(report, "{message}");
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::channel();
        if self.0.try_send(Message::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(Duration::from_secs(1));
        }
    }
}

struct Logger {
    format: Format,
    sender: SyncSender<Message>,
    dropped: AtomicU64,
}

impl Logger {
    fn line(&self, level: Level, fields: Map<String, Value>) -> String {
        match self.format {
            Format::Text => text_line(level, &fields),
            Format::Json => {
                let mut line = Map::new();
                line.insert("time".into(), jiff::Timestamp::now().to_string().into());
                line.insert("level".into(), level.as_str().to_lowercase().into());
                line.extend(fields.into_iter().filter(|(name, _)| name != "report"));
                format!("{}\n", Value::Object(line))
            }
        }
    }
}

fn text_line(level: Level, fields: &Map<String, Value>) -> String {
    let field = |name| fields.get(name).and_then(Value::as_str);
    if let Some(report) = field("report") {
        return format!("{report}\n\n");
    }
    let mut line = String::new();
    if let Some(function) = field("function") {
        let style = COLOURS[function.bytes().map(usize::from).sum::<usize>() % COLOURS.len()].on_default();
        let _ = write!(line, "{style}{function} |{style:#} ");
    }
    let label: Option<(&str, Style)> = match level {
        Level::ERROR => Some(("error", AnsiColor::Red.on_default().bold())),
        Level::WARN => Some(("warning", AnsiColor::Yellow.on_default().bold())),
        _ => None,
    };
    if let Some((label, style)) = label {
        let _ = write!(line, "{style}{label}:{style:#} ");
    }
    line + &printable(field("message").unwrap_or_default()) + "\n"
}

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours = metadata.target().starts_with("funi") || metadata.target() == "output";
        metadata.is_event() && *metadata.level() <= if is_ours { Level::INFO } else { Level::ERROR }
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields(Map::new());
        event.record(&mut fields);
        let mut lines = self.line(*event.metadata().level(), fields.0);
        let dropped = self.dropped.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            let message = format!("{dropped} log lines were dropped because nothing read them in time");
            lines
                .insert_str(0, &self.line(Level::WARN, Map::from_iter([("message".into(), message.into())])));
        }
        if self.sender.try_send(Message::Line(lines)).is_err() {
            self.dropped.fetch_add(dropped + 1, Ordering::Relaxed);
        }
    }

    // Spans are never enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
