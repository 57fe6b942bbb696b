//! A Function's status, in the form that `kubectl wait`, Flux, Helm and Argo CD read.

mod build;
mod run;

use funi_model::Workload;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::build::{BUILDING, Build, State as BuildState};
pub(crate) use self::run::Stage;

/// Conditions are read in tables and terminals.
const LONGEST_MESSAGE: usize = 2048;

/// What the operator has made of the function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// The generation that the conditions speak of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Reconciling, Stalled, Ready, and Healthy or, for a run, Succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many replicas there should be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// How many have passed their readiness check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i64>,
    /// The template that the serving version was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    /// A hash of what was last applied and of what came of it, by which drift is seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// The last version that was applied, as a resolved resource in JSON. It serves while the function is stalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<String>,
    /// The build of the present spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// The build of the version that serves until the present one can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_build: Option<Build>,
    /// For a run: its latest Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// For a run with a schedule: the tick of that Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<String>,
    /// For a run: the fields that have no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Template {
    pub name: String,
    pub digest: String,
}

impl Template {
    pub(crate) fn of(workload: &Workload) -> Option<Self> {
        workload.template.clone().map(|template| Self { name: template.name, digest: template.digest })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transition_time: Option<String>,
}

/// Why something is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub(crate) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

pub(crate) enum Progress<'a> {
    Reconciling(&'a str),
    Stalled(&'a Fault),
    Ready { warnings: &'a [String] },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Health {
    /// `None` without a Deployment.
    pub replicas: Option<u32>,
    pub available: usize,
    /// Why a pod does not start.
    pub trouble: Option<String>,
    /// Why its events do not flow.
    pub event_fault: Option<String>,
}

impl Condition {
    fn new(kind: &str, status: &str, reason: &str, message: &str) -> Self {
        Self {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].into(),
            observed_generation: None,
            last_transition_time: None,
        }
    }
}

impl Status {
    /// What the API server shows until the operator has seen the function.
    pub(crate) fn unseen() -> Self {
        let waiting = Condition::new(
            "Reconciling",
            "True",
            "Created",
            "Waiting for the operator, which serves namespaces annotated `openfaas: 1`",
        );
        Self { observed_generation: -1, conditions: vec![waiting], ..Self::default() }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }

    /// Why that generation is stalled.
    pub(crate) fn stall(&self, generation: i64) -> Option<&str> {
        let stalled = self.conditions.iter().find(|condition| condition.r#type == "Stalled")?;
        (self.observed_generation == generation).then_some(&stalled.message)
    }

    /// Equal to `self` if there is nothing new to say, whatever `now` is.
    pub(crate) fn next(&self, generation: i64, progress: &Progress<'_>, health: &Health, now: &str) -> Self {
        let mut conditions = progress.conditions();
        conditions.push(health.condition());
        Self {
            replicas: health.replicas.map(i64::from),
            available_replicas: health.replicas.and(health.available.try_into().ok()),
            ..self.with_conditions(generation, conditions, now)
        }
    }

    fn with_conditions(&self, generation: i64, mut conditions: Vec<Condition>, now: &str) -> Self {
        for condition in &mut conditions {
            let same = |old: &&Condition| old.r#type == condition.r#type && old.status == condition.status;
            let since = self.conditions.iter().find(same).and_then(|old| old.last_transition_time.as_deref());
            condition.last_transition_time = Some(since.unwrap_or(now).to_owned());
            condition.observed_generation = Some(generation);
        }
        Self { observed_generation: generation, conditions, ..self.clone() }
    }
}

impl Progress<'_> {
    fn conditions(&self) -> Vec<Condition> {
        match self {
            Self::Reconciling(message) => vec![
                Condition::new("Reconciling", "True", "Progressing", message),
                Condition::new("Ready", "Unknown", "Progressing", message),
            ],
            Self::Stalled(Fault { reason, message }) => vec![
                Condition::new("Stalled", "True", reason, message),
                Condition::new("Ready", "False", reason, message),
            ],
            Self::Ready { warnings } => {
                let warnings: Vec<_> =
                    warnings.iter().map(|warning| format!("\nwarning: {warning}")).collect();
                let message = format!("The Deployment and Service are applied{}", warnings.concat());
                vec![Condition::new("Ready", "True", "Applied", &message)]
            }
        }
    }
}

impl Health {
    fn condition(&self) -> Condition {
        if let Some(fault) = self.event_fault.as_ref().filter(|_| self.trouble.is_none()) {
            return Condition::new("Healthy", "False", "EventsFailing", fault);
        }
        let (status, reason, message) = match (self.replicas, self.available, &self.trouble) {
            (None, ..) => ("False", "NotDeployed", "There is no Deployment"),
            (Some(0), ..) => ("False", "ScaledToZero", "A call wakes the function"),
            (_, 0, Some(trouble)) => ("False", "PodFailing", trouble.as_str()),
            (_, 0, None) => ("False", "Starting", "No replica is ready yet"),
            _ => ("True", "ReplicasAvailable", "At least one replica is ready"),
        };
        Condition::new("Healthy", status, reason, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READY: Progress<'_> = Progress::Ready { warnings: &[] };

    fn brief(status: &Status) -> Vec<String> {
        let line = |condition: &Condition| {
            let since = condition.last_transition_time.as_deref().unwrap();
            format!("{}={} since {since}", condition.r#type, condition.status)
        };
        status.conditions.iter().map(line).collect()
    }

    #[test]
    fn conditions_follow_a_function_through_an_edit_and_a_stall() {
        let serving = Health { replicas: Some(1), available: 1, ..Health::default() };
        let ready = Status::unseen().next(1, &READY, &serving, "t1");
        assert_eq!(brief(&ready), ["Ready=True since t1", "Healthy=True since t1"]);
        assert_eq!(ready.next(1, &READY, &serving, "t2"), ready);

        let edited = ready.next(2, &Progress::Reconciling(""), &serving, "t3");
        assert_eq!(
            brief(&edited),
            ["Reconciling=True since t3", "Ready=Unknown since t3", "Healthy=True since t1"]
        );
        let stalled = edited.next(2, &Progress::Stalled(&Fault::new("Invalid", "")), &serving, "t4");
        assert_eq!(
            brief(&stalled),
            ["Stalled=True since t4", "Ready=False since t4", "Healthy=True since t1"]
        );
    }

    #[test]
    fn a_sleeping_function_is_ready_and_not_healthy() {
        let asleep =
            Status::unseen().next(1, &READY, &Health { replicas: Some(0), ..Health::default() }, "t");
        assert_eq!(brief(&asleep), ["Ready=True since t", "Healthy=False since t"]);
        assert_eq!((asleep.replicas, asleep.available_replicas), (Some(0), Some(0)));
    }
}
