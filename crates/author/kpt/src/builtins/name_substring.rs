//! The `ensure-name-substring` function, which adds a prefix or suffix to names and updates
//! references to them.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use funi_yaml::Node;

use crate::builtins::config::{Config, pairs, text};
use crate::builtins::depends_on::{self, Target};
use crate::builtins::field_spec::FieldSpec;
use crate::builtins::fields::with_value;
use crate::builtins::namespace::is_namespaced;
use crate::builtins::{Call, name_references};
use crate::krm::Resource;

/// These kinds are never renamed, because their names have a meaning to Kubernetes or kpt.
const NEVER_RENAMED: [&str; 4] = ["CustomResourceDefinition", "APIService", "Namespace", "Kptfile"];

/// The kind and namespace of each renamed resource, keyed by its old name.
struct Renamed(HashMap<String, Vec<(String, Option<String>)>>);

impl Renamed {
    /// Whether such a resource was renamed. An empty `kind`, or a `namespace` of `None`, matches
    /// anything.
    fn has(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        self.0.get(name).into_iter().flatten().any(|(own_kind, own_namespace)| {
            (kind.is_empty() || kind == own_kind)
                && own_namespace.as_deref().zip(namespace).is_none_or(|(a, b)| a == b)
        })
    }
}

/// Returns the resource's namespace, or `None` if it is cluster-scoped.
fn namespace_of(item: &Resource) -> Option<String> {
    let namespace = if item.namespace().is_empty() { "default" } else { item.namespace() };
    (is_namespaced(item) != Some(false)).then(|| namespace.into())
}

fn read_config(config: Config<'_>) -> Result<(String, bool)> {
    let (mode, substring) = match config {
        Config::Data(data) => match <[_; 1]>::try_from(pairs(data, "data")?) {
            Ok([setting]) => setting,
            Err(_) => bail!("the ConfigMap must have one key, `prepend` or `append`"),
        },
        Config::Typed(config) => (text(config, "editMode")?, text(config, "substring")?),
    };
    ensure!(matches!(&*mode, "" | "prepend" | "append"), "`{mode}` is neither `prepend` nor `append`");
    ensure!(!substring.is_empty(), "the substring must not be empty");
    Ok((substring, mode == "append"))
}

pub(crate) fn run(call: &mut Call<'_>) -> Result<()> {
    let config = call.config()?;
    let (substring, appends) = read_config(config)?;
    let extended = |name: &str| if appends { [name, &substring] } else { [&substring, name] }.concat();
    let mut specs = vec![FieldSpec::of("", "metadata/name")?];
    specs.extend(FieldSpec::additional(config, "additionalNameFields")?);

    let previous = call.each(|item| {
        let name = item.name().to_owned();
        if !NEVER_RENAMED.contains(&item.kind()) {
            FieldSpec::update_all(&specs, item, &mut |field, field_path| {
                match crate::builtins::config::scalar_text(field) {
                    Some(name) => {
                        Ok((!name.contains(&substring)).then(|| with_value(field, extended(&name))))
                    }
                    None => bail!("`{field_path}` is not a string"),
                }
            })?;
        }
        Ok((name != item.name()).then(|| (name, (item.kind().to_owned(), namespace_of(item)))))
    })?;
    let mut renamed = Renamed(HashMap::new());
    for (name, identity) in previous.into_iter().flatten() {
        renamed.0.entry(name).or_default().push(identity);
    }

    let references = name_references::all()?;
    call.each(|item| {
        let namespace = namespace_of(item);
        for (kind, specs) in &references {
            FieldSpec::update_all(specs, item, &mut |field, _| {
                let part = |key| field.get(key).and_then(Node::as_str);
                let name = field.as_str().or(part("name")).filter(|name| {
                    renamed.has(
                        part("kind").unwrap_or(kind),
                        part("namespace").or(namespace.as_deref()),
                        name,
                    )
                });
                Ok(name.map(|name| {
                    let mut new = field.clone();
                    match new.get_mut("name") {
                        Some(inner) => inner.set(extended(name)),
                        None => new.set(extended(name)),
                    }
                    new
                }))
            })?;
        }
        depends_on::update(item, |target| {
            renamed
                .has(&target.kind, None, &target.name)
                .then(|| Target { name: extended(&target.name), ..target })
        });
        Ok(())
    })?;
    Ok(())
}
