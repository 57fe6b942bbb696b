//! Passes a build's credentials to tools as files, so that they appear in no command line, log or
//! image layer.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use funi_model::{Secret, Workload};
use serde_json::{Map, Value, json};

use crate::cache::Scratch;
use crate::tools::Tools;

/// The Git and registry credentials of a build. Where the function has no secret, Git and the
/// engine use the user's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Logins {
    repository: Option<Secret>,
    registries: Vec<Secret>,
}

impl Logins {
    pub fn of(workload: &Workload, secrets: &[Secret]) -> Self {
        let find = |name: Option<&String>| {
            let is_it = |secret: &&Secret| {
                Some(&secret.id.name) == name && secret.id.namespace == workload.id.namespace
            };
            secrets.iter().find(is_it).cloned()
        };
        let build = workload.build.as_deref();
        let registries =
            [build.and_then(|build| build.builder_credentials.as_ref()), workload.image_credentials.as_ref()];
        Self {
            repository: find(build.and_then(|build| build.source_credentials.as_ref())),
            registries: registries.into_iter().filter_map(find).collect(),
        }
    }

    /// Writes the repository's credentials into a folder for the fetch script.
    pub(crate) fn for_git(&self, tools: &Tools) -> anyhow::Result<Option<Scratch>> {
        let Some(Secret { id, files }) = &self.repository else { return Ok(None) };
        let folder = tools.scratch()?;
        for (key, value) in files {
            // A secret from `.secrets` has a single key that is its own name, so the content
            // decides what it is.
            let is_key = value.starts_with(b"-----BEGIN");
            let key = if *key != id.name {
                key
            } else if is_key {
                "ssh-privatekey"
            } else {
                "password"
            };
            fs_err::write(folder.path().join(key), value.trim_ascii_end())?;
        }
        ensure!(
            ["password", "ssh-privatekey"].iter().any(|key| folder.path().join(key).exists()),
            "the secret `{}` has neither `password` nor `ssh-privatekey`",
            id.name
        );
        Ok(Some(folder))
    }

    /// Returns tools that authenticate to registries with the secrets. They work until the returned
    /// folder is dropped.
    pub(crate) fn for_registries(&self, tools: &Tools) -> anyhow::Result<(Tools, Option<Scratch>)> {
        if self.registries.is_empty() {
            return Ok((tools.clone(), None));
        }
        let mut logins = Map::new();
        for Secret { id, files } in &self.registries {
            let file = files.get(".dockerconfigjson").or(files.get(&id.name));
            let file =
                file.with_context(|| format!("the secret `{}` has no `.dockerconfigjson`", id.name))?;
            // The parse error is discarded, because it could quote a password.
            let config: Value =
                serde_json::from_slice(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file))
                    .unwrap_or_default();
            let auths = config["auths"].as_object().cloned();
            logins.extend(auths.with_context(|| {
                format!("the secret `{}` is not a Docker configuration with `auths`", id.name)
            })?);
        }
        let folder = tools.scratch()?;
        let (path, mut config) = (folder.path().join("config.json"), json!({"auths": logins}));
        if let Some(own) = docker_folder() {
            // Docker keeps its daemon contexts and build plugins in the same folder as its
            // credentials, so those are carried over.
            for name in ["contexts", "cli-plugins", "buildx"] {
                fs_err::os::unix::fs::symlink(own.join(name), folder.path().join(name))?;
            }
            let text = std::fs::read(own.join("config.json")).unwrap_or_default();
            let settings: Value = serde_json::from_slice(&text).unwrap_or_default();
            for name in
                ["currentContext", "cliPluginsExtraDirs"].into_iter().filter(|name| !settings[name].is_null())
            {
                config[name] = settings[name].clone();
            }
        }
        fs_err::write(&path, config.to_string())?;
        Ok((tools.with("DOCKER_CONFIG", folder.path()).with("REGISTRY_AUTH_FILE", path), Some(folder)))
    }
}

fn docker_folder() -> Option<PathBuf> {
    let named = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(".docker"))).filter(|folder| Path::is_dir(folder))
}
