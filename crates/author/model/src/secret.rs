//! Reads `kind: Secret`. No message here may quote a value.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::name::validate_secret_name;
use crate::report::{Fault, Faults, closest};
use crate::resource::Resource;
use crate::workload::Secret;

const GROUPS: [&str; 2] = ["data", "stringData"];

pub(crate) fn read(resource: &Resource, faults: &mut Faults) -> Option<Secret> {
    let document = &resource.document;
    if document.get("sops").is_some() {
        faults.add(Fault::unsupported(&resource.name, "the Secret is encrypted"));
        return None;
    }
    for entry in document.entries().iter().filter(|entry| !GROUPS.contains(&&*entry.key)) {
        if let Some(meant) = closest(&entry.key, GROUPS) {
            let fault = Fault::error(&entry.key_span, format!("unknown field `{}`", entry.key));
            faults.add(fault.help(format!("did you mean `{meant}`?")));
        }
    }
    let mut files = BTreeMap::new();
    for (name, group) in GROUPS.into_iter().filter_map(|name| Some((name, document.get(name)?))) {
        if !group.is_map() {
            faults.add(Fault::error(group, "expected a map from file names to their contents"));
        }
        for entry in group.entries() {
            if validate_secret_name(&entry.key).is_err() {
                // A missing space after the colon makes the value a part of the key, so the key is not named.
                let fault = Fault::error(group, "a key here is no plain file name");
                faults.add(fault.help("use only letters, digits, `-`, `_` and `.`"));
                continue;
            }
            let text = if entry.value.is_null() { Some("") } else { entry.value.text() };
            let content = match text {
                None => Err(Fault::error(&entry.value, "expected a string")),
                Some(text) if name == "data" => {
                    STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
                        Fault::error(&entry.value, "expected base64")
                            .help("plain text goes under `stringData`")
                    })
                }
                Some(text) => Ok(text.into()),
            };
            match content {
                Ok(content) => drop(files.insert(entry.key.to_string(), content)),
                Err(fault) => faults.add(fault),
            }
        }
    }
    Some(Secret { id: resource.id.clone(), files })
}
