//! The contracts of `Runs`.

use funi_backend::{Backend, BackendKind, LogQuery, Outcome, ReplicaId};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{Fixture, texts};

fn replying(status: u16) -> Value {
    let source = format!("def handle(request):\n  print('working')\n  return response(status={status})\n");
    json!({"functionSpec": {"handler": {"lang": "starlark", "source": source}}})
}

/// For each run its name, and whether each execution succeeded. That is `None` while it runs.
fn outcomes(gateway: &Backend) -> Vec<(String, Vec<Option<bool>>)> {
    let succeeded =
        |outcome: &Outcome| (*outcome != Outcome::Running).then_some(*outcome == Outcome::Succeeded);
    let runs = gateway.runs.list().into_iter();
    runs.map(|run| (run.id.name, run.history.iter().map(|execution| succeeded(&execution.outcome)).collect()))
        .collect()
}

pub(crate) async fn a_run_without_a_schedule_starts_by_itself_and_shows_its_outcome(fixture: &Fixture) {
    let (runs, id) = (&fixture.other().runs, fixture.id("a"));
    fixture.declare("FunctionRun", "b", &replying(200));
    fixture.declare("FunctionRun", "a", &replying(200));
    let expected = |history| vec![("a".into(), history), ("b".into(), vec![Some(true)])];
    fixture.until_all(expected(vec![Some(true)]), async |gateway| outcomes(gateway)).await;
    fixture.declare("FunctionRun", "a", &replying(500));
    fixture.until_all(expected(vec![Some(false), Some(true)]), async |gateway| outcomes(gateway)).await;
    fixture.until_all(true, async |gateway| gateway.runs.list() == runs.list()).await;

    let run = runs.list().remove(0);
    assert_eq!((run.code.as_str(), &run.schedule, &run.problem), ("starlark", &None, &None));
    assert!(runs.schedules().borrow().is_empty());
    for execution in &run.history {
        assert!(execution.ended.unwrap() >= execution.started);
        let query =
            LogQuery { replica: Some(ReplicaId(execution.name.as_str().into())), ..LogQuery::default() };
        assert_eq!(texts(runs.logs(&id, query)).await.iter().filter(|line| *line == "working").count(), 1);
    }
    let log = texts(runs.logs(&id, LogQuery::default())).await;
    assert!(log.iter().any(|line| line.starts_with("funi: ") && line.contains("the run failed")), "{log:?}");
}

pub(crate) async fn a_tick_starts_at_most_once_and_never_beside_another(fixture: &Fixture) {
    // The code must still be running at the second tick, and Starlark cannot sleep.
    let code = match fixture.leader().kind {
        BackendKind::Local => json!({"process": {"command": ["sleep", "3"]}}),
        BackendKind::Kubernetes => json!({
            "image": format!("{}/fixture:test", std::env::var("TESTCLUSTER_REGISTRY").unwrap()),
            "serving": {"template": {"containers": [{"name": "function", "command": ["sleep", "3"]}]}},
        }),
    };
    let (runs, id) = (&fixture.leader().runs, fixture.id("r"));
    let mut schedules = runs.schedules();
    fixture.declare("FunctionRun", "r", &json!({"functionSpec": code, "schedule": "@every 1s"}));
    let until_history = async |history| {
        fixture.until_all(vec![("r".into(), history)], async |gateway| outcomes(gateway)).await;
    };
    until_history(vec![]).await;
    assert!(schedules.has_changed().unwrap());
    let schedule = schedules.borrow_and_update()[&id].clone();
    assert_eq!(schedule.schedule.to_string(), "@every 1s");
    assert!(schedule.created <= Timestamp::now());

    let first = Timestamp::now();
    runs.start(&id, first).await;
    until_history(vec![None]).await;
    let during = Timestamp::now();
    runs.start(&id, during).await;
    until_history(vec![Some(true)]).await;

    // A new leader asks for both ticks again. Nothing shows that a tick was skipped, so the test allows time for a start.
    for repeated in [first, during] {
        runs.start(&id, repeated).await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
    assert_eq!(outcomes(fixture.leader()), [("r".into(), vec![Some(true)])]);
    runs.start(&id, Timestamp::now()).await;
    until_history(vec![Some(true); 2]).await;
}
