//! Reads `kind: Secret`. No message here may quote a value.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::name::validate_secret_name;
use crate::report::{Problem, Problems, closest};
use crate::resource::Resource;
use crate::workload::Secret;

const GROUPS: [&str; 2] = ["data", "stringData"];

pub(crate) fn read(resource: &Resource, problems: &mut Problems) -> Option<Secret> {
    let document = &resource.document;
    if document.get("sops").is_some() {
        problems.add(Problem::unsupported(&resource.name, "the Secret is encrypted"));
        return None;
    }
    for entry in document.entries().iter().filter(|entry| !GROUPS.contains(&&*entry.key)) {
        if let Some(meant) = closest(&entry.key, GROUPS) {
            let problem = Problem::error(&entry.key_span, format!("unknown field `{}`", entry.key));
            problems.add(problem.help(format!("did you mean `{meant}`?")));
        }
    }
    let mut files = BTreeMap::new();
    for (name, group) in GROUPS.into_iter().filter_map(|name| Some((name, document.get(name)?))) {
        if !group.is_map() {
            problems.add(Problem::error(group, "expected a map from file names to their contents"));
        }
        for entry in group.entries() {
            if validate_secret_name(&entry.key).is_err() {
                // The key is not quoted, because a missing space after the colon makes the secret
                // value a part of it.
                let problem = Problem::error(group, "a key here is no plain file name");
                problems.add(problem.help("use only letters, digits, `-`, `_` and `.`"));
                continue;
            }
            let text = if entry.value.is_null() { Some("") } else { entry.value.text() };
            let content = match text {
                None => Err(Problem::error(&entry.value, "expected a string")),
                Some(text) if name == "data" => {
                    STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
                        Problem::error(&entry.value, "expected base64")
                            .help("plain text goes under `stringData`")
                    })
                }
                Some(text) => Ok(text.into()),
            };
            match content {
                Ok(content) => drop(files.insert(entry.key.to_string(), content)),
                Err(problem) => problems.add(problem),
            }
        }
    }
    Some(Secret { id: resource.id.clone(), files })
}
