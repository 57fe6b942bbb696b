//! Reads a function's configuration.

use anyhow::{Context, Result, bail, ensure};
use funi_yaml::Node;

use crate::builtins::Call;
use crate::krm::Resource;

pub(crate) const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// Whether the resource is marked as local configuration, which is never applied to a cluster.
pub(crate) fn is_local_config(resource: &Resource) -> bool {
    resource.annotation(LOCAL_CONFIG).is_some_and(|value| !matches!(&*value, "" | "false"))
}

#[derive(Clone, Copy)]
pub(crate) enum Config<'a> {
    /// The `data` of a ConfigMap.
    Data(&'a Node),
    /// A resource of one of the function's own kinds.
    Typed(&'a Node),
}

impl<'a> Config<'a> {
    /// Returns the map that holds the settings.
    pub(crate) fn fields(self) -> &'a Node {
        let (Self::Data(node) | Self::Typed(node)) = self;
        node
    }

    /// Returns the ConfigMap's `data`, or the field `key` of a typed configuration.
    pub(crate) fn data_or(self, key: &str) -> &'a Node {
        match self {
            Self::Data(data) => data,
            Self::Typed(node) => field(node, key),
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn config(&self) -> Result<Config<'a>> {
        let expected = || format!("expected a ConfigMap or a {}", self.builtin.kinds[0]);
        let config =
            self.config.with_context(|| format!("the function has no configuration; {}", expected()))?;
        let kind = text(config, "kind")?;
        ensure!(kind == "ConfigMap" || self.builtin.kinds.contains(&&*kind), "{}, not a {kind}", expected());
        let is_data = kind == "ConfigMap" || config.get("data").is_some();
        Ok(if is_data { Config::Data(field(config, "data")) } else { Config::Typed(config) })
    }

    /// Returns the sorted `data` entries of the configuration, whatever its kind.
    pub(crate) fn data(&self) -> Result<Vec<(String, String)>> {
        pairs(self.config.map_or(NULL, |config| field(config, "data")), "data")
    }
}

pub(crate) const NULL: &Node = &Node::NULL;

/// Returns the value of `key`, or null if it is missing.
pub(crate) fn field<'a>(node: &'a Node, key: &str) -> &'a Node {
    node.get(key).unwrap_or(NULL)
}

/// Returns a scalar's text, with null as the empty string.
pub(crate) fn scalar_text(node: &Node) -> Option<std::borrow::Cow<'_, str>> {
    if node.is_null() { Some("".into()) } else { node.text() }
}

/// Returns the text of the field `key`, or an empty string if it is missing.
pub(crate) fn text(node: &Node, key: &str) -> Result<String> {
    let value = field(node, key);
    Ok(scalar_text(value)
        .with_context(|| format!("`{key}` must be a string, not an {}", value.type_name()))?
        .into())
}

/// Returns the elements of the list `key`, or none if it is missing.
pub(crate) fn list<'a>(node: &'a Node, key: &str) -> Result<&'a [Node]> {
    let value = field(node, key);
    ensure!(value.is_null() || value.as_seq().is_some(), "`{key}` must be a list");
    Ok(value.elements())
}

/// Returns the sorted entries of a map of strings. `name` is the map's name in error messages.
pub(crate) fn pairs(node: &Node, name: &str) -> Result<Vec<(String, String)>> {
    ensure!(node.is_null() || node.as_map().is_some(), "`{name}` must be a map of strings");
    let pair = |(key, value): &funi_yaml::Entry| match scalar_text(value) {
        Some(text) => Ok((key.to_string(), text.into())),
        None => bail!("`{name}.{key}` must be a string, not an {}", value.type_name()),
    };
    let mut pairs = node.as_map().into_iter().flatten().map(pair).collect::<Result<Vec<_>>>()?;
    pairs.sort();
    Ok(pairs)
}

pub(crate) fn only_keys(node: &Node, known: &[&str]) -> Result<()> {
    match node.as_map().into_iter().flatten().find(|(key, _)| !known.contains(&key.as_str())) {
        Some((key, _)) => bail!("unknown setting `{key}`; the settings are {}", known.join(", ")),
        None => Ok(()),
    }
}
