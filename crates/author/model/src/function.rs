//! Makes one final `functionSpec` from a Function, its template and its parameters.

use crate::cron;
use crate::library::{Definition, Library};
use crate::lower::code::Scripts;
use crate::published::Import;
use crate::report::{Problem, Problems};
use crate::resource::{Kind, Resource};
use crate::schema::{FUNCTION_SPEC, RUN};
use crate::template::components::{Expander, to_lists};
use crate::template::params::{self, Argument, Signature};
use crate::template::placeholder::{Values, fill, fill_spec};
use crate::tree::Value;
use crate::tree::merge::merge;
use crate::tree::shape::Shape::{self, Any, Record, Word};
use crate::tree::shape::{Field, check_keys, optional, required};
use crate::workload::TemplateRevision;

const ENVELOPE: [Field; 6] = [
    optional("functionRef", Any),
    optional("functionSpec", Any),
    optional("params", Any),
    optional("inputs", Any),
    optional("input", Any),
    optional("scaleOptions", Any),
];

pub(crate) const FUNCTION_REF: Shape =
    Record(&[required("name", Word), optional("digest", Word), optional("version", Word)]);

/// A function with everything filled in.
pub(crate) struct Instance {
    /// The final spec, in the shape of `FUNCTION_SPEC`.
    pub spec: Value,
    pub values: Values,
    /// The settings of a `FunctionRun`, in the shape of `RUN`.
    pub run: Option<Value>,
    pub template: Option<TemplateRevision>,
}

/// The parts of a Function's or template's `spec`.
struct Parts {
    reference: Option<Value>,
    params: Option<Value>,
    /// The fields that may hold placeholders: `functionSpec`, `scaleOptions` and `run`.
    body: Value,
}

impl Parts {
    /// Splits a `spec` into its parts. Returns `None` if `functionSpec` is invalid, because
    /// continuing would only report follow-on errors.
    fn read(kind: Kind, spec: &Value, problems: &mut Problems) -> Option<Self> {
        let run_fields = if kind == Kind::Run { RUN.fields() } else { &[] };
        let release: &[Field] =
            if kind == Kind::Template { const { &[optional("release", Any)] } } else { &[] };
        let envelope = &ENVELOPE[usize::from(kind == Kind::Template)..];
        let spec =
            check_keys(spec, &[envelope, run_fields, release, FUNCTION_SPEC.fields()].concat(), problems);
        let is_among = |fields: &[Field], key: &str| fields.iter().any(|field| field.name == key);

        let flat = spec.retaining(|key| key == "input" || is_among(FUNCTION_SPEC.fields(), key));
        let function_spec = spec.get("functionSpec").unwrap_or(&flat);
        for entry in flat.entries().iter().filter(|_| spec.get("functionSpec").is_some()) {
            let message = format!("`{}` cannot stand beside `functionSpec`", entry.key);
            problems.add(Problem::error(&entry.key_span, message).help("move it into `functionSpec`"));
        }
        let params = params::list(&spec, Some(function_spec), problems);
        let run = (kind == Kind::Run).then(|| spec.retaining(|key| is_among(run_fields, key)));
        let body = spec.to_record([
            ("functionSpec", Some(function_spec.with_key("input", None))),
            ("scaleOptions", spec.get("scaleOptions").cloned()),
            ("run", run),
        ]);
        let reference = spec.get("functionRef").cloned();
        (!function_spec.is_invalid()).then_some(Self { reference, params, body })
    }
}

/// Returns the parameters that a template's `spec` declares, or `None` if they have errors.
pub(crate) fn declared_parameters(spec: &Value) -> Option<Vec<crate::ParameterForm>> {
    let mut problems = Problems::default();
    let Parts { params, body, .. } = Parts::read(Kind::Template, spec, &mut problems)?;
    Signature::read(params.as_ref(), &body, &mut problems)
        .filter(|_| problems.failures() == 0)
        .map(Signature::into_forms)
}

/// Returns the body's `functionSpec` with parameters filled in, ready to merge.
fn fill_body(body: &Value, values: &Values, problems: &mut Problems) -> Option<Value> {
    let spec = to_lists(&fill_spec(body.get("functionSpec")?, values, problems));
    let Some(options) = body.get("scaleOptions") else { return Some(spec) };
    Some(spec.with_key(OUTER_OPTIONS, Some(fill(options, values, problems))))
}

/// The key that carries `spec.scaleOptions` through the merge. Its leading space keeps it apart
/// from real fields.
const OUTER_OPTIONS: &str = " scaleOptions";

/// Moves `spec.scaleOptions` into `serving`, and removes the KEDA replica bounds that it overrides.
fn merge_scale_options(spec: &Value) -> Value {
    const INNER: &str = "serving.scaleOptions";
    let Some(outer) = spec.get(OUTER_OPTIONS) else { return spec.clone() };
    let mut inner = spec.at(INNER).cloned().unwrap_or_else(|| outer.to_map([]));
    for (bound, rival) in [("minReplicas", "minReplicaCount"), ("maxReplicas", "maxReplicaCount")] {
        if outer.get(bound).is_some() {
            inner =
                inner.with(&format!("keda.{rival}"), None).with(&format!("keda.scaledObject.{rival}"), None);
        }
    }
    spec.with_key(OUTER_OPTIONS, None).with(INNER, Some(merge(&inner, outer)))
}

/// Reads a template and checks it on its own, so that its errors are reported against the template
/// and not its users.
pub(crate) fn define_template(
    resource: &Resource,
    library: &Library,
    scripts: &mut Scripts<'_>,
    problems: &mut Problems,
) -> Option<Definition> {
    let failures = problems.failures();
    let Parts { params, body, .. } = Parts::read(Kind::Template, &resource.spec, problems)?;
    let signature = Signature::read(params.as_ref(), &body, problems)?;
    let spec = merge_scale_options(&fill_body(&body, &signature.stand_ins(), problems)?);
    let spec =
        Expander { library, namespace: &resource.id.namespace, problems, is_partial: true }.expand(&spec);
    scripts.check_template(&FUNCTION_SPEC.conform_part(&spec, problems), problems);
    let is_valid = resource.is_valid && problems.failures() == failures;
    Some(Definition { is_valid, ..Definition::new(resource, signature, body) })
}

/// Combines a function with its template and parameters. `spec` is the resource's spec in v1beta1
/// form, and `overrides` take precedence over its arguments.
pub(crate) fn instantiate(
    resource: &Resource,
    spec: &Value,
    overrides: Vec<Argument>,
    library: &Library,
    problems: &mut Problems,
) -> Option<Instance> {
    let namespace = &resource.id.namespace;
    let Parts { reference, params, body } = Parts::read(resource.kind, spec, problems)?;
    let (values, spec, template) = if let Some(reference) = reference {
        let arguments = params::arguments(params.as_ref(), problems);
        let (name, template) = find_template(&reference, resource, library, problems)?;
        let arguments = [arguments?, overrides].concat();
        let users = body.to_list([template.body.clone(), body.clone()]);
        let values = template.signature.bind(&arguments, &name, &users, problems);
        let base = merge_scale_options(&fill_body(&template.body, &values, problems)?);
        let spec = merge(&base, &fill_body(&body, &values, problems)?);
        let (spec, name) = match library.imports.get(&(resource.kind, resource.id.clone())) {
            Some(Some(Import { published, .. })) => {
                (published.restrict_to_allowed(spec, &name, problems), &*published.name)
            }
            _ => (spec, name.text()?),
        };
        (values, spec, Some(TemplateRevision { name: name.into(), digest: template.digest.clone() }))
    } else {
        let values = Signature::read(params.as_ref(), &body, problems)?.bind(
            &overrides,
            &resource.name,
            &body,
            problems,
        );
        let spec = fill_body(&body, &values, problems)?;
        (values, spec, None)
    };
    let spec =
        Expander { library, namespace, problems, is_partial: false }.expand(&merge_scale_options(&spec));
    let run = body.get("run").map(|run| RUN.conform(&fill(run, &values, problems), problems));
    if let Some(schedule) = run.as_ref().and_then(|run| run.get("schedule")) {
        cron::check(schedule, schedule.text().unwrap_or_default(), problems);
    }
    Some(Instance { spec: FUNCTION_SPEC.conform(&spec, problems), values, run, template })
}

fn find_template<'a>(
    reference: &Value,
    resource: &Resource,
    library: &'a Library,
    problems: &mut Problems,
) -> Option<(Value, &'a Definition)> {
    let reference = match reference.text() {
        Some(_) => reference.to_record([("name", Some(reference.clone()))]),
        None => FUNCTION_REF.conform(reference, problems),
    };
    let name = reference.get("name")?;
    let import = library.imports.get(&(resource.kind, resource.id.clone()));
    let template = if let Some(import) = import {
        let template = import.as_ref().and_then(|import| library.mark_used(Kind::Template, &import.id));
        if template.is_none_or(|template| !template.is_valid) {
            problems.fail();
        }
        template?
    } else {
        if let Some(version) = reference.entry("version") {
            let reason = "a version picks a catalog's entry, and this template is the package's own";
            problems.add(Problem::unsupported(&version.key_span, reason));
        }
        library.find(Kind::Template, name, &resource.id.namespace, problems)?
    };
    if let Some(pin) = reference.get("digest")
        && pin
            .text()
            .is_some_and(|pin| pin != template.digest && Some(pin) != template.digest.split(':').nth(1))
    {
        let problem = Problem::error(pin, "the template does not have this digest")
            .label(&template.name, "the template");
        problems.add(problem.help(format!("to accept it as it is now, pin `{}`", template.digest)));
    }
    let path = template.body.at("functionSpec.handler.path").filter(|_| import.is_none());
    if let Some((pin, path)) = reference.get("digest").zip(path) {
        let problem =
            Problem::warning(pin, "the digest does not cover the template's code").label(path, "this path");
        problems.add(problem.help("put the script in `handler.source`"));
    }
    Some((name.clone(), template))
}
