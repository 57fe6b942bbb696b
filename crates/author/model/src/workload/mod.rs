//! What every way of declaring a function becomes: final, typed values with no trace of the dialect.

mod build;
mod events;
mod framework;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use self::build::*;
pub use self::events::*;

/// The namespace of a function that names none.
pub const DEFAULT_NAMESPACE: &str = "openfaas-fn";

/// Names a function or a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// `NAME` in the default namespace, else `NAME.NAMESPACE`, as in a URL.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace == DEFAULT_NAMESPACE {
            f.write_str(&self.name)
        } else {
            write!(f, "{}.{}", self.name, self.namespace)
        }
    }
}

/// A function, ready to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: Id,
    pub handler: Option<Handler>,
    pub process: Option<Process>,
    pub image: Option<String>,
    /// The port that an image listens on.
    pub port: u16,
    /// The folder of the file that declares the code. Programs start in it.
    pub directory: Option<PathBuf>,
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Includes `fprocess`, however the dialect spells it.
    pub environment: BTreeMap<String, String>,
    pub secrets: Vec<String>,
    /// Carried for display only: every setting that they hold has a typed field here.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub scaling: Scaling,
    pub timeouts: Timeouts,
    /// The most calls that one replica takes at a time.
    pub max_inflight: Option<u32>,
    pub liveness: Probe,
    pub readiness: Probe,
    pub retry: Retry,
    pub limits: Resources,
    pub requests: Resources,
    pub constraints: Vec<String>,
    pub read_only_root: bool,
    /// The secret for pulling and pushing `image`.
    pub image_credentials: Option<String>,
    /// `functionSpec.version`.
    pub version: Option<String>,
    /// Builds `image` from a repository.
    pub build: Option<Box<Build>>,
    /// How a stack entry's handler becomes an image.
    pub handler_build: Option<Box<HandlerBuild>>,
    /// Whether a handler is built into an image even where it could run from source.
    pub prefers_image: bool,
    /// `serving.template`, a Kubernetes pod spec. What other backends can honour has a typed field too.
    pub pod_template: Option<Box<serde_json::Value>>,
    pub service_account: Option<String>,
    /// The names of OpenFaaS Profiles.
    pub profiles: Vec<String>,
    /// The name of the queue for async calls.
    pub queue: Option<String>,
    pub events: Option<Box<Events>>,
    /// Whether it may be built on one of OpenFunction's frameworks, which need variables of their own.
    pub has_framework: bool,
    /// Given for a `FunctionRun` only.
    pub run: Option<Run>,
    pub template: Option<TemplateRevision>,
}

impl Workload {
    /// A workload with no code, and the defaults of OpenFunction's dialect.
    pub fn new(id: Id) -> Self {
        Self {
            id,
            handler: None,
            process: None,
            image: None,
            port: 8080,
            directory: None,
            params: serde_json::Map::new(),
            environment: BTreeMap::new(),
            secrets: Vec::new(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            scaling: Scaling::default(),
            timeouts: Timeouts::default(),
            max_inflight: None,
            liveness: Probe::default(),
            readiness: Probe::default(),
            retry: Retry::default(),
            limits: Resources::default(),
            requests: Resources::default(),
            constraints: Vec::new(),
            read_only_root: false,
            image_credentials: None,
            version: None,
            build: None,
            handler_build: None,
            prefers_image: false,
            pod_template: None,
            service_account: None,
            profiles: Vec::new(),
            queue: None,
            events: None,
            has_framework: false,
            run: None,
            template: None,
        }
    }

    /// The secrets that it lists, and those that its components refer to.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let components = self.events.iter().flat_map(|events| events.components.values());
        let referred =
            components.flat_map(|component| component.metadata.values()).filter_map(
                |setting| match setting {
                    Setting::Secret { name, .. } => Some(name),
                    Setting::Text(_) => None,
                },
            );
        self.secrets.iter().chain(referred).map(String::as_str)
    }

    /// The secrets that building and pushing its image may use.
    pub fn build_secret_names(&self) -> impl Iterator<Item = &str> {
        let own = self.build.iter().flat_map(|build| [&build.source_credentials, &build.builder_credentials]);
        own.chain([&self.image_credentials]).filter_map(Option::as_deref)
    }
}

/// The template that a function was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRevision {
    pub name: String,
    /// `sha256:` and the hash of the template's spec as compact JSON with sorted keys.
    pub digest: String,
}

/// How a function is run to completion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Tries after the first.
    pub retries: u32,
    pub timeout: Option<Duration>,
    /// A cron expression.
    pub schedule: Option<String>,
    /// Of its own spec and the values given to it. Its template has no part in it.
    pub digest: String,
}

/// Source code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handler {
    /// `file` names the script in tracebacks.
    Starlark { file: String, source: String },
    /// A folder of code for a language template.
    Template { lang: String, path: PathBuf },
}

/// A program on this machine, started without a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    /// Never empty.
    pub command: Vec<String>,
    pub mode: ProcessMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProcessMode {
    /// Listens on `$HOST` and `$PORT`.
    #[default]
    Http,
    /// Starts for each call; its output is passed on as it comes.
    Streaming,
    /// Starts for each call; its output is sent once it has ended.
    Serializing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// The fewest replicas while awake. Zero means that the function starts asleep.
    pub min: u32,
    /// At least `min`, and at least 1.
    pub max: u32,
    /// Idle time before all replicas go, whatever `min` is. `None` never sleeps.
    pub sleep_after: Option<Duration>,
    pub metric: Metric,
    /// Load for each replica, in the metric's unit.
    pub target: f64,
    /// The share of `target` to aim for.
    pub proportion: f64,
    /// Replicas never fall below the highest count wanted in this window.
    pub down_window: Duration,
    pub behavior: Option<Behavior>,
}

impl Default for Scaling {
    fn default() -> Self {
        Self {
            min: 0,
            max: 10,
            sleep_after: Some(Duration::from_mins(5)),
            metric: Metric::Rps,
            target: 50.0,
            proportion: 0.9,
            down_window: Duration::ZERO,
            behavior: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// Calls completed each second.
    Rps,
    /// Calls in flight.
    Capacity,
    /// Millicores.
    Cpu,
    /// Queued calls.
    Queue,
}

/// Kubernetes's `behavior` of a horizontal pod autoscaler, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Behavior {
    pub up: ScalingRules,
    pub down: ScalingRules,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalingRules {
    pub window: Duration,
    pub select: SelectPolicy,
    pub policies: Vec<ScalingPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectPolicy {
    Max,
    Min,
    Disabled,
}

/// The largest change allowed in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalingPolicy {
    pub step: Step,
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Pods(u32),
    Percent(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// How long a call waits for a replica to start: `serving.timeout`.
    pub wake: Duration,
    pub call: CallTimeout,
    /// How long calls may go on once their replica is to stop: the longer of `write_timeout` and
    /// `exec_timeout`, if either is given.
    pub drain: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { wake: Duration::from_mins(1), call: CallTimeout::Unset, drain: Duration::from_secs(30) }
    }
}

/// The one deadline of a call: the shorter of `exec_timeout` and `write_timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallTimeout {
    /// Neither is given.
    Unset,
    /// Those that are given are 0.
    Off,
    Exec(Duration),
    Write(Duration),
}

/// An HTTP check. A field that is not given takes the backend's default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Probe {
    pub path: Option<String>,
    pub initial_delay: Option<Duration>,
    pub period: Option<Duration>,
    pub timeout: Option<Duration>,
    pub success_threshold: Option<u32>,
    pub failure_threshold: Option<u32>,
}

/// How a queued call is tried again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Tries in all, the first included.
    pub attempts: u32,
    pub codes: Vec<u16>,
    pub min_wait: Duration,
    pub max_wait: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 10,
            codes: vec![408, 429, 500, 502, 504],
            min_wait: Duration::from_secs(10),
            max_wait: Duration::from_mins(2),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    /// In cores.
    pub cpu: Option<Quantity>,
    /// In bytes.
    pub memory: Option<Quantity>,
    /// Such as `nvidia.com/gpu`.
    pub extended: BTreeMap<String, Quantity>,
}

/// A Kubernetes quantity, such as `128Mi` or `100m`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    pub text: String,
    pub value: f64,
}

/// Values that functions read as files, one for each key.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub id: Id,
    /// Each key is a plain file name.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("id", &self.id).finish_non_exhaustive()
    }
}
