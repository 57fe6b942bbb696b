//! The leader's work on `functionSpec.build`: a Job for each distinct set of inputs, and its result in the status.
//!
//! Every replica of the platform takes the image's digest from there, so a finished Job is only history.

use funi_model::{Id, Workload};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use crate::Cluster;
use crate::api::{self, ApiError};
use crate::kind::Kind;
use crate::manifest::Subject;
use crate::manifest::pod::items;
use crate::mirror::Update;
use crate::namespace::Version;
use crate::status::{Build, BuildState, Status};
use crate::views::{Job, hash, trouble};

/// Leaves room in a condition's message for what comes before it.
const LONGEST_TAIL: usize = 1800;

/// A change of these calls for a new build. Timeouts and history limits do not.
pub(crate) fn inputs(workload: &Workload) -> Option<String> {
    let build = workload.build.as_ref()?;
    let source = json!([build.url, build.revision, build.sub_path, build.rebuild]);
    let logins: Vec<_> = workload.build_secret_names().collect();
    Some(hash(&json!([workload.image, source, build.builder, build.dockerfile, build.environment, logins])))
}

/// The builds of one Function or run.
pub(crate) struct Builds<'a> {
    pub cluster: &'a Cluster,
    pub kind: Kind,
    pub id: &'a Id,
    pub uid: &'a str,
}

impl Builds<'_> {
    /// Starts or follows the build of `present`, the version that is declared, and tidies up after others.
    /// `serving` are the inputs of the version that serves meanwhile.
    pub(crate) async fn advance(
        &self,
        present: &Version,
        serving: Option<&str>,
        status: &mut Status,
    ) -> Result<(), ApiError> {
        if present.inputs.is_none() && status.build.is_none() {
            return Ok(());
        }
        let jobs = self.cluster.read(self.id, |namespace| {
            let own = namespace.jobs.iter().filter(|(_, job)| job.builds.is_some() && job.owner == self.uid);
            Some(own.map(|(name, job)| (name.clone(), job.clone())).collect::<Vec<_>>())
        });
        let mut jobs = jobs.unwrap_or_default();
        let mut build = None;
        if let Some(inputs) = &present.inputs {
            let known =
                status.built(inputs).or(status.build.as_ref().filter(|build| build.inputs == *inputs));
            build = known.cloned();
            if present.awaits_build && known.is_none_or(|known| known.state == BuildState::Building) {
                let name = job_name(self.id, "build-", &json!([self.uid, inputs]));
                let job = jobs.extract_if(.., |(own, _)| *own == name).next().map(|(_, job)| job);
                let begun = Build { inputs: inputs.clone(), job: name, ..Build::default() };
                build = self.follow(present, begun, job, known.is_some()).await?;
            }
        }
        self.tidy(present, jobs).await?;
        let serving = serving.filter(|serving| Some(*serving) != present.inputs.as_deref());
        status.last_good_build = serving.and_then(|inputs| status.built(inputs)).cloned();
        status.build = build;
        Ok(())
    }

    async fn follow(
        &self,
        version: &Version,
        build: Build,
        job: Option<Job>,
        is_known: bool,
    ) -> Result<Option<Build>, ApiError> {
        let workload = &version.function.workload;
        match job {
            None => self.start(workload, build).await.map(Some),
            // It is of an earlier time with the same inputs. Its end brings another pass.
            Some(job) if job.outcome.is_some() && !is_known => self.delete(&build.job).await.map(|()| None),
            Some(job) => {
                Ok(Some(conclude(build, &job, &self.pod_status(&build_selector(&job)).await?, workload)))
            }
        }
    }

    async fn start(&self, workload: &Workload, build: Build) -> Result<Build, ApiError> {
        let Some(settings) = &workload.build else { return Ok(build) };
        let subject = Subject { kind: self.kind, uid: self.uid, deployed: None, workload, pull_secrets: &[] };
        let job = subject.build_job(&build.job, settings, &self.cluster.context.settings.builds);
        match api::apply(&Kind::Job.api(&self.cluster.client, &self.id.namespace), job, None).await {
            Ok(job) => {
                self.cluster.observe(&self.id.namespace, Kind::Job, Update::Written(job));
                Ok(build)
            }
            // A quota may have room later, so the next pass tries again.
            Err(error) if error.is_rejection() => {
                Ok(Build { message: Some(format!("Kubernetes refused it: {error}")), ..build })
            }
            Err(error) => Err(error),
        }
    }

    /// Of the newest pod. Null if there is none.
    async fn pod_status(&self, selector: &str) -> Result<Value, ApiError> {
        let pods = Kind::Pod.api(&self.cluster.client, &self.id.namespace);
        let pods = api::call(pods.list(&ListParams::default().labels(selector))).await?.items;
        let newest = pods.into_iter().max_by_key(ResourceExt::creation_timestamp);
        Ok(newest.map(|mut pod| pod.data["status"].take()).unwrap_or_default())
    }

    /// Ends the builds that nothing waits for, and keeps to the history limits.
    async fn tidy(&self, present: &Version, mut jobs: Vec<(String, Job)>) -> Result<(), ApiError> {
        let build = present.function.workload.build.as_ref();
        let (mut successes, mut failures) =
            build.map_or((0, 0), |build| (build.successes_kept, build.failures_kept));
        jobs.sort_by_key(|(_, job)| std::cmp::Reverse(job.created));
        for (name, job) in jobs {
            let room = match job.outcome {
                None => &mut 0,
                Some(Ok(())) => &mut successes,
                Some(Err(_)) => &mut failures,
            };
            match room.checked_sub(1) {
                Some(left) => *room = left,
                None => self.delete(&name).await?,
            }
        }
        Ok(())
    }

    async fn delete(&self, job: &str) -> Result<(), ApiError> {
        let jobs = Kind::Job.api(&self.cluster.client, &self.id.namespace);
        match api::call(jobs.delete(job, &DeleteParams::background())).await {
            Err(error) if error.code != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}

/// It follows from `key`, so two leaders cannot start the same Job twice.
pub(crate) fn job_name(owner: &Id, infix: &str, key: &Value) -> String {
    let stem = owner.name.get(..40).unwrap_or(&owner.name).trim_end_matches('-');
    format!("{stem}-{infix}{}", &hash(key)[..10])
}

fn build_selector(job: &Job) -> String {
    format!("batch.kubernetes.io/controller-uid={}", job.uid)
}

/// What a Job and its pod's status say of a build.
fn conclude(build: Build, job: &Job, pod: &Value, workload: &Workload) -> Build {
    let ends: Vec<_> = ["initContainerStatuses", "containerStatuses"]
        .map(|list| &pod[list][0]["state"]["terminated"])
        .into();
    let message = |end: &Value| end["message"].as_str().unwrap_or_default().trim().to_owned();
    let is_hex = |text: &str| text.len() >= 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    let build = Build { commit: Some(message(ends[0])).filter(|commit| is_hex(commit)), ..build };
    let failed = |message| Build { state: BuildState::Failed, message: Some(message), ..build.clone() };
    match &job.outcome {
        None => {
            let unmet = items(&pod["conditions"]).find(|condition| condition["reason"] == "Unschedulable");
            Build { message: trouble(pod).or(unmet.map(message)), ..build }
        }
        Some(Ok(())) => match message(ends[1]) {
            digest if digest.strip_prefix("sha256:").is_some_and(is_hex) => {
                let image = format!("{}@{digest}", workload.image.as_deref().unwrap_or_default());
                Build { state: BuildState::Succeeded, image: Some(image), ..build }
            }
            _ => failed("its pod is gone, or left no digest".into()),
        },
        Some(Err(cause)) if cause.contains("deadline") => Build { state: BuildState::Timeout, ..build },
        Some(Err(cause)) => {
            match ends.iter().find(|end| end["exitCode"].as_i64().is_some_and(|code| code != 0)) {
                Some(end) => {
                    let log = message(end);
                    let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(LONGEST_TAIL))..];
                    let reason = end["reason"].as_str().filter(|reason| *reason != "Error");
                    failed(format!(
                        "{}\n{tail}",
                        reason.map_or_else(|| format!("exit status {}", end["exitCode"]), str::to_owned)
                    ))
                }
                None => failed(cause.clone()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn concluded(outcome: Result<(), &str>, code: i32, message: &str) -> Build {
        let end =
            |code, message: &str| json!([{"state": {"terminated": {"exitCode": code, "message": message}}}]);
        let pod = json!({"initContainerStatuses": end(0, &"c".repeat(40)), "containerStatuses": end(code, message)});
        let job = Job { outcome: Some(outcome.map_err(Into::into)), ..Job::default() };
        conclude(
            Build::default(),
            &job,
            &pod,
            &Workload { image: Some("a:1".into()), ..Workload::new(Id::new("f", "n")) },
        )
    }

    #[test]
    fn only_a_digest_becomes_part_of_the_image() {
        let digest = format!("sha256:{}", "0".repeat(64));
        assert_eq!(concluded(Ok(()), 0, &format!("{digest}\n")).image, Some(format!("a:1@{digest}")));
        assert_eq!(concluded(Ok(()), 0, "other/image").state, BuildState::Failed);
    }

    #[test]
    fn a_long_log_keeps_its_end() {
        let message = concluded(Err("failed"), 2, &format!("{}the cause", "é".repeat(2000))).message.unwrap();
        assert!(
            message.starts_with("exit status 2\n") && message.ends_with("the cause") && message.len() < 1900
        );
    }
}
