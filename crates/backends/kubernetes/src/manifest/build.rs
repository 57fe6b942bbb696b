//! The Job that builds a function's image. An init container fetches the source, and is the only one with Git's
//! credentials. The main container builds and pushes. They leave the commit and the digest as their termination messages.

use funi_build::{BUILDPACKS_SCRIPT, FETCH_SCRIPT, TIMEOUT};
use funi_model::Build;
use serde_json::{Value, json};

use super::{Manifests, pod, probes};
use crate::kind::Kind;
use crate::labels::{BUILD_LABEL, MANAGER, MANAGER_LABEL};
use crate::settings::BuildSettings;

const REPOSITORY: &str = "/source/repository";
const GIT_CREDENTIALS: &str = "/run/funi/git";
const REGISTRY_CREDENTIALS: &str = "/run/funi/registry";
/// A finished Job stays at least this long, so that its result can be read.
const LEAST_AGE: u64 = 60;

const BUILDAH_SCRIPT: &str = include_str!("buildah.sh");

impl Manifests<'_> {
    pub(crate) fn build_job(&self, name: &str, build: &Build, settings: &BuildSettings) -> Value {
        let workload = self.workload;
        let mut fetch = container("fetch", &settings.git_image, &fetch_command(build), settings);
        fetch["env"] = json!([{"name": "GIT_ALLOW_PROTOCOL", "value": "git:http:https:ssh"}]);
        let mut builder = builder(build, workload.image.as_deref().unwrap_or_default(), settings);

        let mut volumes = vec![json!({"name": "source", "emptyDir": {}})];
        let mut mount = |container: &mut Value, name, path, secret: Value| {
            volumes.push(json!({"name": name, "secret": secret}));
            pod::list(container, "volumeMounts")
                .push(json!({"name": name, "mountPath": path, "readOnly": true}));
        };
        if let Some(secret) = &build.source_credentials {
            mount(&mut fetch, "git", GIT_CREDENTIALS, json!({"secretName": secret}));
        }
        if let Some(secret) = &workload.image_credentials {
            let items = json!([{"key": ".dockerconfigjson", "path": "config.json"}]);
            mount(
                &mut builder,
                "registry",
                REGISTRY_CREDENTIALS,
                json!({"secretName": secret, "items": items}),
            );
            pod::set_variable(&mut builder, "DOCKER_CONFIG", REGISTRY_CREDENTIALS);
            pod::set_variable(
                &mut builder,
                "REGISTRY_AUTH_FILE",
                &format!("{REGISTRY_CREDENTIALS}/config.json"),
            );
        }

        let labels = json!({BUILD_LABEL: workload.id.name, MANAGER_LABEL: MANAGER});
        let mut metadata = self.metadata();
        (metadata["name"], metadata["labels"]) = (json!(name), labels.clone());
        let pull_secrets: Vec<_> =
            build.builder_credentials.iter().map(|name| json!({"name": name})).collect();
        json!({
            "apiVersion": Kind::Job.api_version(),
            "kind": Kind::Job.name(),
            "metadata": metadata,
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": probes::seconds(build.timeout.unwrap_or(TIMEOUT)),
                "ttlSecondsAfterFinished": build.max_age.map(|age| age.as_secs().clamp(LEAST_AGE, i32::MAX as u64)),
                // An evicted pod is replaced, and does not fail the build.
                "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]},
                "template": {"metadata": {"labels": labels}, "spec": {
                    "restartPolicy": "Never",
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "terminationGracePeriodSeconds": 1,
                    "nodeSelector": settings.node_selector,
                    "tolerations": settings.tolerations,
                    "imagePullSecrets": pull_secrets,
                    "initContainers": [fetch],
                    "containers": [builder],
                    "volumes": volumes,
                }},
            },
        })
    }
}

fn fetch_command(build: &Build) -> Vec<String> {
    let script = format!("(\n{FETCH_SCRIPT}\n) >/dev/termination-log");
    let revision = build.revision.as_deref().unwrap_or("HEAD");
    [&script, "fetch", &build.url, revision, REPOSITORY, GIT_CREDENTIALS].map(String::from).into()
}

/// A Dockerfile is built with Buildah. In that case OpenFunction's `builder` names no buildpacks builder, and is ignored.
fn builder(build: &Build, image: &str, settings: &BuildSettings) -> Value {
    let source = format!("{REPOSITORY}/{}", build.sub_path.as_deref().unwrap_or_default());
    let variables = build.environment.iter().map(|(name, value)| format!("{name}={value}"));
    let mut container = if let Some(dockerfile) = &build.dockerfile {
        let words = [BUILDAH_SCRIPT, "build", &source, image, dockerfile].map(String::from).into_iter();
        let words: Vec<_> =
            words.chain(variables.map(|variable| format!("--build-arg={variable}"))).collect();
        let mut container = container("build", &settings.buildah_image, &words, settings);
        container["securityContext"] = json!(settings.buildah_security_context);
        pod::set_variable(&mut container, "STORAGE_DRIVER", &settings.buildah_storage_driver);
        container
    } else {
        let report = "grep -o 'sha256:[0-9a-f]*' /layers/report.toml >/dev/termination-log";
        let script = format!("set -e\n(\n{BUILDPACKS_SCRIPT}\n)\n{report}");
        let words: Vec<_> =
            [script, "build".into(), source, image.into()].into_iter().chain(variables).collect();
        container("build", build.builder.as_deref().unwrap_or_default(), &words, settings)
    };
    if !settings.insecure_registries.is_empty() {
        pod::set_variable(&mut container, "CNB_INSECURE_REGISTRIES", &settings.insecure_registries.join(","));
    }
    container
}

/// `words` are a shell script, its name and its arguments. Values are passed as arguments, so the shell never parses one.
fn container(name: &str, image: &str, words: &[String], settings: &BuildSettings) -> Value {
    // Kubernetes expands `$(NAME)` and `$$` in a command, so they are escaped.
    let words = words.iter().map(|word| word.replace('$', "$$"));
    let command: Vec<String> = ["sh".into(), "-c".into()].into_iter().chain(words).collect();
    json!({
        "name": name,
        "image": image,
        "command": command,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": settings.resources,
        "volumeMounts": [{"name": "source", "mountPath": "/source"}],
    })
}
