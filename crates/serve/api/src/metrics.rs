//! Prometheus metrics, under the names that OpenFaaS's dashboards and alerts use.

use std::collections::BTreeMap;

use funi_backend::Backlog;
use funi_gateway::Status;
use funi_model::Id;
use funi_proxy::metrics::Page;

type Gauge = fn(&Status) -> f64;

const GAUGES: [(&str, &str, Gauge); 5] = [
    ("gateway_service_count", "Replicas that the function should have.", |status| status.desired.into()),
    ("gateway_service_ready_count", "Replicas that take calls.", |status| status.available().into()),
    ("gateway_service_min", "The fewest replicas while awake.", |status| {
        status.function.workload.scaling.min.into()
    }),
    ("gateway_service_target", "The load meant for one replica.", |status| {
        status.function.workload.scaling.target
    }),
    ("gateway_invocation_function_invocation_inflight", "Calls in flight or waiting.", |status| {
        status.active.into()
    }),
];

type Count = fn(&Backlog) -> u64;

const QUEUE_METRICS: [(&str, &str, &str, Count); 4] = [
    ("queue_worker_pending_messages", "gauge", "Async calls that wait or run.", |backlog| backlog.pending),
    ("queue_worker_messages_submitted_total", "counter", "Async calls accepted.", |backlog| {
        backlog.submitted
    }),
    ("queue_worker_messages_processed_total", "counter", "Async calls finished.", |backlog| {
        backlog.processed
    }),
    ("queue_worker_dead_letters", "gauge", "Async calls that were given up.", |backlog| backlog.dead),
];

pub(crate) fn page(functions: &[Status], backlogs: &BTreeMap<Id, Backlog>) -> Page {
    let label = |status: &Status| {
        let id = &status.function.workload.id;
        format!("function_name=\"{}.{}\"", id.name, id.namespace)
    };
    let functions: Vec<(String, &Status)> = functions.iter().map(|status| (label(status), status)).collect();
    let mut page = Page::default();

    page.declare("gateway_function_invocation_total", "counter", "Calls that have ended.");
    for (label, status) in &functions {
        for (code, count) in &status.counters.ended {
            page.sample(format_args!("code=\"{}\",{label}", code.as_u16()), count);
        }
    }
    page.declare("gateway_invocation_function_started", "counter", "Calls that have begun.");
    for (label, status) in &functions {
        page.sample(label, status.counters.started);
    }
    page.declare("gateway_functions_seconds", "histogram", "How long calls took.");
    for (label, status) in functions.iter().filter(|(_, status)| status.counters.started > 0) {
        page.histogram(label, &status.counters.durations);
    }
    for (name, help, value) in GAUGES {
        page.declare(name, "gauge", help);
        for (label, status) in &functions {
            page.sample(label, value(status));
        }
    }
    for (name, kind, help, value) in QUEUE_METRICS {
        page.declare(name, kind, help);
        for (label, status) in &functions {
            let workload = &status.function.workload;
            if let Some(backlog) = backlogs.get(&workload.id) {
                let queue =
                    workload.queue.as_deref().unwrap_or("faas-request").replace(['\\', '"', '\n'], "_");
                page.sample(format_args!("{label},queue_name=\"{queue}\""), value(backlog));
            }
        }
    }
    page
}
