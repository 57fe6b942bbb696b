//! How all functions are doing, and what new ones can be made from.

use std::collections::BTreeMap;

use funi_gateway::Status;
use funi_model::{Id, TemplateForm};
use http::StatusCode;
use serde_json::json;

use super::Api;
use super::call::{Answer, Call, json};
use super::wire::State;

const MOST_LISTED: usize = 200;

struct Health {
    state: State,
    reason: Option<String>,
    /// `None` if no version of it has ever resolved.
    status: Option<Status>,
}

impl Health {
    fn of(status: Status, mut faults: Vec<String>) -> Self {
        let state =
            State::of(status.desired, status.available(), status.problem.is_some(), !faults.is_empty());
        faults.splice(..0, status.problem.as_ref().map(|problem| problem.cause.to_string()));
        faults.dedup();
        Self { state, reason: (!faults.is_empty()).then(|| faults.join("\n")), status: Some(status) }
    }
}

impl Api {
    pub(super) async fn overview(&self, call: &Call) -> Answer {
        let only = call.text("name").map(|name| call.function(name, None));
        let routes =
            only.as_ref().map_or_else(|| self.gateway.routes(), |id| Vec::from_iter(self.gateway.route(id)));
        let mut faults = self.backend.store.faults();
        faults.functions.retain(|id, _| only.as_ref().is_none_or(|only| only == id));

        let mut all = Vec::with_capacity(routes.len());
        for route in routes {
            let own = faults.functions.remove(&route.id).into_iter().chain(self.event_faults(&route.id));
            all.push((route.id.clone(), Health::of(route.status(), own.collect())));
        }
        let unserved =
            |(id, reason)| (id, Health { state: State::Stalled, reason: Some(reason), status: None });
        all.extend(faults.functions.into_iter().map(unserved));

        let mut states = BTreeMap::<State, usize>::new();
        for (_, health) in &all {
            *states.entry(health.state).or_default() += 1;
        }
        if let Some(filter) = call.text("filter").map(|filter| filter.trim().to_lowercase()) {
            all.retain(|(id, _)| id.to_string().contains(&filter));
        }
        // Waking and sleeping do not move a row.
        let rank = |health: &Health| health.state.min(State::Starting);
        all.sort_unstable_by(|one, other| (rank(&one.1), &one.0).cmp(&(rank(&other.1), &other.0)));

        let backlogs = self.backend.queue.backlogs().await;
        let row = |(id, Health { state, reason, status }): &(Id, Health)| {
            let (latest, backlog) = (self.history.latest(id), backlogs.get(id));
            let workload = status.as_ref().map(|status| &status.function.workload);
            json!({
                "name": id.name,
                "namespace": id.namespace,
                "state": state,
                "reason": reason,
                "isServed": status.is_some(),
                "code": workload.and_then(|workload| workload.code.summary().or(workload.image.clone())).unwrap_or_default(),
                "replicas": status.as_ref().map_or(0, |status| status.desired),
                "availableReplicas": status.as_ref().map_or(0, Status::available),
                "rate": latest.rate,
                "errors": latest.errors,
                "latency": latest.latency(),
                "pending": backlog.map_or(0, |backlog| backlog.pending),
                "deadLetters": backlog.map_or(0, |backlog| backlog.dead),
            })
        };
        let functions: Vec<_> = all.iter().take(MOST_LISTED).map(row).collect();
        json(
            &json!({"functions": functions, "matches": all.len(), "states": states, "faults": faults.package}),
        )
    }

    pub(super) fn history(&self, call: &Call) -> Answer {
        json(&self.history.series(call.text("name").map(|name| call.function(name, None)).as_ref()))
    }

    pub(super) async fn list_templates(&self, call: &Call) -> Answer {
        let namespace = self.namespace(call.namespace(None), StatusCode::NOT_FOUND).await?.name;
        let mut forms: Vec<_> =
            self.backend.store.definitions(&namespace).iter().filter_map(TemplateForm::of).collect();
        forms.sort_by(|one, other| one.name.cmp(&other.name));
        json(&forms)
    }
}
