//! Prometheus metrics, under the names that OpenFaaS's dashboards and alerts use.

use std::fmt::{self, Write};

use funi_gateway::{SECONDS_BUCKETS, Status};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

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

pub(crate) fn render(functions: &[Status]) -> Result<String, fmt::Error> {
    // Names are DNS labels, so they need no escaping.
    let label = |status: &Status| {
        let id = &status.function.workload.id;
        format!("function_name=\"{}.{}\"", id.name, id.namespace)
    };
    let functions: Vec<(String, &Status)> = functions.iter().map(|status| (label(status), status)).collect();
    let mut page = String::new();

    let name = declare(&mut page, "gateway_function_invocation_total", "counter", "Calls that have ended.")?;
    for (label, status) in &functions {
        for (code, count) in &status.counters.ended {
            writeln!(page, "{name}{{code=\"{}\",{label}}} {count}", code.as_u16())?;
        }
    }
    let name =
        declare(&mut page, "gateway_invocation_function_started", "counter", "Calls that have begun.")?;
    for (label, status) in &functions {
        writeln!(page, "{name}{{{label}}} {}", status.counters.started)?;
    }
    let name = declare(&mut page, "gateway_functions_seconds", "histogram", "How long calls took.")?;
    for (label, Status { counters, .. }) in functions.iter().filter(|(_, status)| status.counters.started > 0)
    {
        let mut below = 0;
        for (bound, count) in SECONDS_BUCKETS.iter().zip(counters.buckets) {
            below += count;
            writeln!(page, "{name}_bucket{{{label},le=\"{bound}\"}} {below}")?;
        }
        writeln!(page, "{name}_bucket{{{label},le=\"+Inf\"}} {}", counters.ended_total())?;
        writeln!(page, "{name}_sum{{{label}}} {}", counters.total_time.as_secs_f64())?;
        writeln!(page, "{name}_count{{{label}}} {}", counters.ended_total())?;
    }
    for (name, help, value) in GAUGES {
        declare(&mut page, name, "gauge", help)?;
        for (label, status) in &functions {
            writeln!(page, "{name}{{{label}}} {}", value(status))?;
        }
    }
    Ok(page)
}

fn declare<'a>(page: &mut String, name: &'a str, kind: &str, help: &str) -> Result<&'a str, fmt::Error> {
    writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    Ok(name)
}
