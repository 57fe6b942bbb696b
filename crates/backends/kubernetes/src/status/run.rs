//! The conditions of a `FunctionRun`.

use super::{Condition, Fault, Progress, Status};
use crate::views::Job;

const SUCCEEDED: &str = "Succeeded";

pub(crate) enum Stage {
    Waiting(String),
    Stalled(Fault),
    /// The one Job of its present spec has been made.
    Started,
    Scheduled,
}

impl Status {
    /// `job` is the one that the status names, if it still exists.
    pub(crate) fn of_run(&self, generation: i64, stage: &Stage, job: Option<&Job>, now: &str) -> Self {
        let outcome = match stage {
            // The outcome of an earlier spec must not end a `kubectl wait` for this one.
            Stage::Waiting(_) | Stage::Stalled(_) => not_started(),
            Stage::Started | Stage::Scheduled => self.outcome(job),
        };
        let ready = |reason, message| vec![Condition::new("Ready", "True", reason, message)];
        let mut conditions = match (stage, outcome.status.as_str()) {
            (Stage::Waiting(message), _) => Progress::Reconciling(message).conditions(),
            (Stage::Stalled(fault), _) => Progress::Stalled(fault).conditions(),
            (Stage::Scheduled, _) => ready("Scheduled", "A Job starts at each tick"),
            (Stage::Started, "True") => ready(SUCCEEDED, &outcome.message),
            (Stage::Started, "False") => {
                Progress::Stalled(&Fault::new("Failed", &outcome.message)).conditions()
            }
            (Stage::Started, _) => Progress::Reconciling(&outcome.message).conditions(),
        };
        conditions.push(outcome);
        self.with_conditions(generation, conditions, now)
    }

    fn outcome(&self, job: Option<&Job>) -> Condition {
        let Some(name) = &self.job else { return not_started() };
        let new = |status, reason, what: &str| {
            Condition::new(SUCCEEDED, status, reason, &format!("The Job {name} {what}"))
        };
        let is_final =
            |condition: &&Condition| condition.r#type == SUCCEEDED && condition.status != "Unknown";
        match job.map(|job| &job.outcome) {
            Some(None) => new("Unknown", "Running", "is running"),
            Some(Some(Ok(()))) => new("True", "Completed", "has completed"),
            Some(Some(Err(cause))) => new("False", "Failed", &format!("has failed: {cause}")),
            None => (self.conditions.iter().find(is_final).cloned())
                .unwrap_or_else(|| new("False", "Deleted", "was deleted before it ended")),
        }
    }
}

fn not_started() -> Condition {
    Condition::new(SUCCEEDED, "Unknown", "NotStarted", "No Job has started")
}
