//! What OpenFaaS's Function resource, stack entry and REST deployment have in common.

use indexmap::IndexMap;

use crate::lower::{Defaults, lower};
use crate::report::{Problem, Problems};
use crate::resource::Resource;
use crate::schema::RESOURCES;
use crate::tree::shape::Shape::{self, Flag, List, Loose, Text, Word};
use crate::tree::shape::{TEXT_MAP, TEXTS, optional, required};
use crate::tree::{Entry, Value};
use crate::workload::{Id, Workload};

/// The names of the fields that differ between the three formats.
pub(crate) struct Names {
    pub process: &'static str,
    pub environment: &'static str,
    pub read_only_root: &'static str,
}

pub(crate) const FUNCTION: Shape = Loose(&[
    optional("name", Text),
    required("image", Word),
    optional("handler", Text),
    optional("environment", TEXT_MAP),
    optional("labels", TEXT_MAP),
    optional("annotations", TEXT_MAP),
    optional("constraints", TEXTS),
    optional("secrets", List(&Word)),
    optional("limits", RESOURCES),
    optional("requests", RESOURCES),
    optional("readOnlyRootFilesystem", Flag),
]);

/// Returns the workload and the `functionSpec` of an OpenFaaS Function resource.
pub(crate) fn function(resource: &Resource, problems: &mut Problems) -> (Workload, Value) {
    const NAMES: Names =
        Names { process: "handler", environment: "environment", read_only_root: "readOnlyRootFilesystem" };
    let given = FUNCTION.conform(&resource.spec, problems);
    if let Some(name) = given.get("name")
        && name.text().is_some_and(|name| !name.is_empty() && name != resource.id.name)
    {
        problems.add(Problem::unsupported(name, "a function is named by `metadata.name`"));
    }
    translate(resource.id.clone(), &given, &NAMES, problems)
}

/// Translates OpenFaaS's fields to a workload and a `functionSpec`. `given` must already conform to
/// its shape.
pub(crate) fn translate(id: Id, given: &Value, names: &Names, problems: &mut Problems) -> (Workload, Value) {
    let field = |key| given.get(key).cloned().and_then(Value::unless_empty);
    let mut environment = field(names.environment);
    if let Some(process) = field(names.process).filter(|process| process.text() != Some("")) {
        environment =
            Some(environment.unwrap_or_else(|| given.to_map([])).with_key("fprocess", Some(process)));
    }
    let serving = given.to_record([
        ("params", environment),
        ("secrets", field("secrets")),
        ("labels", field("labels")),
        ("annotations", field("annotations")),
        ("template", pod(given, names, problems)),
    ]);
    let spec = given.to_record([("image", field("image")), ("serving", Some(serving))]);
    let spec = if given.is_invalid() { given.clone() } else { spec };

    let mut workload = lower(id, &spec, Defaults::OpenFaas, problems);
    workload.constraints = given.strings_at("constraints");
    (workload, spec)
}

fn pod(given: &Value, names: &Names, problems: &mut Problems) -> Option<Value> {
    // faas-cli prints an empty string for a quantity that is not set.
    let quantities = |key| {
        let all = given.get(key)?;
        all.to_map(all.entries().iter().filter(|entry| entry.value.text() != Some("")).cloned())
            .unless_empty()
    };
    let resources = given.to_record([("limits", quantities("limits")), ("requests", quantities("requests"))]);
    let read_only = given.get(names.read_only_root).filter(|flag| flag.is_true()).cloned();
    let container = given.to_record([
        ("name", Some(given.to_text("function"))),
        ("resources", resources.unless_empty()),
        ("securityContext", given.to_record([("readOnlyRootFilesystem", read_only)]).unless_empty()),
    ]);
    let containers = (container.entries().len() > 1).then(|| given.to_list([container]));
    let selector = given.get("constraints").and_then(|constraints| node_selector(constraints, problems));
    given.to_record([("containers", containers), ("nodeSelector", selector)]).unless_empty()
}

fn node_selector(constraints: &Value, problems: &mut Problems) -> Option<Value> {
    let mut labels = IndexMap::new();
    for constraint in constraints.items() {
        match constraint.text()?.split_once('=').filter(|(key, _)| !key.ends_with('!')) {
            Some((key, value)) => {
                labels.insert(key.trim(), constraint.to_text(value.trim_start_matches('=').trim()));
            }
            None => {
                problems.add(Problem::unsupported(constraint, "a constraint must have the form `key=value`"));
            }
        }
    }
    constraints.to_map(labels.into_iter().map(|(key, value)| Entry::new(key, value))).unless_empty()
}
