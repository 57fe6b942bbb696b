//! The log of a serving command. It goes to standard error, as text or as JSON. A message about a function or a run also
//! goes into that one's own log.

use std::fmt::{self, Write as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use funi_backend::{LogLine, Logs, Subject};
use funi_model::printable;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// The lines that may wait for a slow reader. Further lines are dropped, so that logging never holds up a call.
const BACKLOG: usize = 4096;
/// The target of the lines that functions print. The backend puts those into the functions' logs itself.
const OUTPUT: &str = "output";
const COLOURS: [AnsiColor; 4] = [AnsiColor::Cyan, AnsiColor::Magenta, AnsiColor::Blue, AnsiColor::Green];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// Dropping it writes the lines that are still waiting.
pub struct Logging {
    pub logs: Arc<Logs>,
    _writer: WorkerGuard,
}

impl Logging {
    /// Installs the process's `tracing` subscriber, so it can be called only once.
    pub fn start(format: LogFormat) -> anyhow::Result<Self> {
        let queue = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).thread_name("log");
        let (stderr, writer) = queue.finish(AutoStream::auto(std::io::stderr()));
        let formatter = Formatter { format, dropped: stderr.error_counter(), mentioned: AtomicUsize::new(0) };
        let logs = Arc::<Logs>::default();
        let subscriber = tracing_subscriber::registry()
            .with(
                Targets::new()
                    .with_default(Level::ERROR)
                    .with_targets([("funi", Level::INFO), (OUTPUT, Level::INFO)]),
            )
            .with(tracing_subscriber::fmt::layer().event_format(formatter).with_writer(stderr))
            .with(FunctionLogs(Arc::clone(&logs)));
        tracing::subscriber::set_global_default(subscriber)?;
        Ok(Self { logs, _writer: writer })
    }
}

/// Copies each message that has the field `function` or `run` into that one's log.
struct FunctionLogs(Arc<Logs>);

impl<S: Subscriber> Layer<S> for FunctionLogs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == OUTPUT {
            return;
        }
        let fields = fields_of(event);
        let field = |name| fields.get(name).and_then(Value::as_str);
        let subject = field("function")
            .map(|id| Subject::Function(id.into()))
            .or(field("run").map(|id| Subject::Run(id.into())));
        let Some(log) = subject.and_then(|subject| self.0.get(&subject)) else { return };
        let label =
            label(*event.metadata().level()).map(|(label, _)| format!("{label}: ")).unwrap_or_default();
        for line in (label + field("message").unwrap_or_default()).lines() {
            log.push(LogLine::from_platform(line));
        }
    }
}

struct Formatter {
    format: LogFormat,
    dropped: ErrorCounter,
    /// How many of the dropped lines a warning has already told of.
    mentioned: AtomicUsize,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Formatter
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        // The warning may be dropped too, so it gives the total.
        let dropped = self.dropped.dropped_lines();
        if self.mentioned.swap(dropped, Ordering::Relaxed) != dropped {
            let message =
                format!("so far, {dropped} log lines were dropped because nothing read them in time");
            writer
                .write_str(&self.line(Level::WARN, Map::from_iter([("message".into(), message.into())])))?;
        }
        writer.write_str(&self.line(*event.metadata().level(), fields_of(event)))
    }
}

impl Formatter {
    fn line(&self, level: Level, fields: Map<String, Value>) -> String {
        if self.format == LogFormat::Text {
            return text_line(level, &fields);
        }
        let mut line = Map::new();
        line.insert("time".into(), jiff::Timestamp::now().to_string().into());
        line.insert("level".into(), level.as_str().to_lowercase().into());
        // Readers of the log find a run's name under `function`, as they do for its output.
        line.extend(fields.get("run").map(|run| ("function".into(), run.clone())));
        line.extend(fields.into_iter().filter(|(name, _)| name != "report"));
        format!("{}\n", Value::Object(line))
    }
}

fn label(level: Level) -> Option<(&'static str, Style)> {
    match level {
        Level::ERROR => Some(("error", AnsiColor::Red.on_default().bold())),
        Level::WARN => Some(("warning", AnsiColor::Yellow.on_default().bold())),
        _ => None,
    }
}

fn text_line(level: Level, fields: &Map<String, Value>) -> String {
    let field = |name| fields.get(name).and_then(Value::as_str);
    if let Some(report) = field("report") {
        return format!("{report}\n\n");
    }
    let mut line = String::new();
    if let Some(function) = field("function").or(field("run")) {
        let style = COLOURS[function.bytes().map(usize::from).sum::<usize>() % COLOURS.len()].on_default();
        let _ = write!(line, "{style}{function} |{style:#} ");
    }
    if let Some((label, style)) = label(level) {
        let _ = write!(line, "{style}{label}:{style:#} ");
    }
    line + &printable(field("message").unwrap_or_default()) + "\n"
}

fn fields_of(event: &Event<'_>) -> Map<String, Value> {
    let mut fields = Fields(Map::new());
    event.record(&mut fields);
    fields.0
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
