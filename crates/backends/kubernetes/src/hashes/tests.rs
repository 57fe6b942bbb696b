//! An upgrade must replace no pod, and repeat no build or run. The test data are the objects of a namespace as the API
//! server sent them, after the operator of release 0.1.0 had reconciled it with the settings below.

use kube::api::DynamicObject;
use kube::runtime::watcher::Event;

use super::*;
use crate::kind::Kind;
use crate::mirror::Update;
use crate::namespace::WATCHED;
use crate::objects::Objects;
use crate::plan::Planner;
use crate::settings::Settings;

fn stored() -> impl Iterator<Item = Value> {
    include_str!("../../testdata/release-0.1.0.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn with_planner(check: impl FnOnce(Planner<'_>)) {
    let builds = json!({"gitImage": "10.244.0.1:5000/git:1", "buildahImage": "10.244.0.1:5000/buildah:1"});
    let settings = json!({"starlarkImage": "10.244.0.1:5000/funi:1", "outputsHost": "outputs.openfaas", "builds": builds});
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let mut objects = Objects { namespace: "stored2".into(), ..Objects::default() };
    for object in stored() {
        let is_its_kind =
            |kind: &Kind| object["apiVersion"] == kind.api_version() && object["kind"] == kind.name();
        let kind = WATCHED.into_iter().find(is_its_kind).unwrap();
        let update = Update::Watched(Event::Apply(serde_json::from_value::<DynamicObject>(object).unwrap()));
        match kind {
            Kind::Deployment => drop(objects.deployments.update(&update)),
            Kind::Service => drop(objects.services.update(&update)),
            Kind::Job => drop(objects.jobs.update(&update)),
            Kind::Secret => drop(objects.secrets.update(&update)),
            _ => drop(objects.custom.entry(kind).or_default().update(&update)),
        }
    }
    check(Planner { objects: &objects, settings: &settings, check_starlark: |_| Vec::new() });
}

/// The API server adds defaults to what it is sent, and drops empty fields.
#[track_caller]
fn assert_is_stored(sent: &Value, stored: &Value) {
    match sent {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| assert_is_stored(field, &stored[name]));
        }
        Value::Array(items) => {
            assert_eq!(items.len(), stored.as_array().map_or(0, Vec::len), "{sent} is stored as {stored}");
            items.iter().enumerate().for_each(|(index, item)| assert_is_stored(item, &stored[index]));
        }
        _ => assert_eq!(sent, stored),
    }
}

fn stored_job(name: &str) -> Value {
    stored().find(|object| object["kind"] == "Job" && object["metadata"]["name"] == name).unwrap()
}

#[test]
fn an_upgrade_applies_no_deployment_or_service_again() {
    with_planner(|planner| {
        for name in ["classic", "scripted"] {
            let (objects, plan) = (planner.objects, planner.function(name).unwrap());
            let (resource, version) = (objects.resource(plan.kind, name).unwrap(), plan.present.unwrap());
            assert_eq!(plan.blocker, None);
            let sent = version.manifests(plan.kind, resource).deployment_and_service(planner.settings);
            let fingerprints = [&objects.deployments, &objects.services]
                .map(|mirror| Some(mirror.get(name)?.fingerprint.clone()));
            let desired = desired(&sent, &version.function.workload.scaling);
            assert_eq!(Some(applied(&desired, &fingerprints)), resource.status.applied, "{name}");
            assert_eq!(Some(&version.document), resource.status.last_good.as_ref());
        }
    });
}

#[test]
fn an_upgrade_repeats_no_build() {
    with_planner(|planner| {
        let resource = planner.objects.resource(Kind::Function, "built").unwrap();
        let (build, version) =
            (resource.status.build.as_ref().unwrap(), planner.function("built").unwrap().present.unwrap());
        let workload = &version.function.workload;
        assert_eq!(build_inputs(workload).unwrap(), build.inputs);
        assert_eq!(build_job_name(&workload.id, &resource.uid, &build.inputs), build.job);
        let manifests = version.manifests(Kind::Function, resource);
        let job = manifests.build_job(&build.job, workload.build.as_ref().unwrap(), &planner.settings.builds);
        // The scripts in the commands may change, because a Job is never applied a second time.
        assert_is_stored(&job["metadata"], &stored_job(&build.job)["metadata"]);
    });
}

#[test]
fn an_upgrade_repeats_no_run_and_no_tick() {
    with_planner(|planner| {
        for (name, is_scheduled) in [("once", false), ("often", true)] {
            let (resource, version) = (
                planner.objects.resource(Kind::Run, name).unwrap(),
                planner.run(name).unwrap().present.unwrap(),
            );
            let (status, spec_hash) = (&resource.status, run_spec(&resource.uid, &resource.spec));
            let tick = status.last_schedule_time.as_ref().map(|time| time.parse().unwrap());
            assert_eq!(
                (tick.is_some(), status.applied.as_ref()),
                (is_scheduled, (!is_scheduled).then_some(&spec_hash))
            );
            let job = run_job_name(&planner.objects.id(name), &spec_hash, tick);
            assert_eq!(Some(&job), status.job.as_ref());
            assert_is_stored(
                &version.manifests(Kind::Run, resource).job(&job, planner.settings),
                &stored_job(&job),
            );
        }
    });
}
