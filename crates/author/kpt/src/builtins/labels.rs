//! The `set-labels` function, which labels resources, their pod templates and their selectors.

use anyhow::{Result, ensure};

use crate::builtins::config::{is_local_config, pairs};
use crate::builtins::field_spec::{FieldSpec, POD_TEMPLATES, with_entries};
use crate::builtins::{Call, Version};

const SELECTORS: [(&str, &str); 6] = [
    ("v1/Service", "+spec/selector"),
    ("v1/ReplicationController", "+spec/selector"),
    ("Deployment", "+spec/selector/matchLabels"),
    ("ReplicaSet", "+spec/selector/matchLabels"),
    ("DaemonSet", "+spec/selector/matchLabels"),
    ("apps//StatefulSet", "+spec/selector/matchLabels"),
];

/// Selectors that are updated only if they already exist.
const OPTIONAL_SELECTORS: [(&str, &str); 6] = [
    ("batch//Job", "spec/selector"),
    ("batch//CronJob", "spec/jobTemplate/spec/selector"),
    ("policy//PodDisruptionBudget", "spec/selector"),
    ("networking.k8s.io//NetworkPolicy", "spec/podSelector"),
    ("networking.k8s.io//NetworkPolicy", "spec/ingress/from/podSelector"),
    ("networking.k8s.io//NetworkPolicy", "spec/egress/to/podSelector"),
];

const AFFINITY_TERMS: [&str; 2] = [
    "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
    "requiredDuringSchedulingIgnoredDuringExecution",
];

/// Returns the label maps that are created if they are missing.
fn created_maps(is_v0_1: bool) -> Result<Vec<FieldSpec>> {
    let mut specs = vec![FieldSpec::of("", "+metadata/labels")?];
    for (types, path) in SELECTORS {
        specs.push(FieldSpec::of(types, path)?);
    }
    let others =
        [("batch//CronJob", "spec/jobTemplate"), ("apps//StatefulSet", "spec/volumeClaimTemplates[]")];
    for (types, holder) in others.into_iter().chain(POD_TEMPLATES) {
        let path =
            if is_v0_1 { format!("+{holder}/metadata/labels") } else { format!("{holder}/+metadata/labels") };
        specs.push(FieldSpec::of(types, &path)?);
    }
    Ok(specs)
}

fn optional_selectors(is_v0_1: bool) -> Result<Vec<FieldSpec>> {
    let mut selectors: Vec<_> = OPTIONAL_SELECTORS.map(|(types, path)| (types, path.to_owned())).into();
    let spread = |template| format!("{template}/spec/topologySpreadConstraints/labelSelector");
    if is_v0_1 {
        for types in ["apps//Deployment", "apps//StatefulSet"] {
            selectors.push((types, spread("spec/template")));
            for affinity in ["podAffinity", "podAntiAffinity"] {
                let path = |term| format!("spec/template/spec/affinity/{affinity}/{term}/labelSelector");
                selectors.extend(AFFINITY_TERMS.map(|term| (types, path(term))));
            }
        }
    } else {
        selectors.extend(POD_TEMPLATES.map(|(types, template)| (types, spread(template))));
        selectors.push(("apps//StatefulSet", "spec/volumeClaimTemplates/selector".into()));
    }
    selectors.iter().map(|(types, path)| FieldSpec::of(types, &format!("{path}/matchLabels"))).collect()
}

pub(crate) fn run(call: &mut Call<'_>) -> Result<()> {
    let is_v0_1 = call.version <= Version::minor(1);
    if !is_v0_1 && call.items.iter().all(is_local_config) {
        call.info("no input resources");
        return Ok(());
    }
    let config = call.config()?;
    let labels = pairs(config.data_or("labels"), "labels")?;
    let is_unnamed =
        call.config.and_then(|config| config.at(&["metadata", "name"])?.as_str()) == Some("function-input");
    if labels.is_empty() {
        const MESSAGE: &str = "the configuration has no labels";
        ensure!(!is_v0_1 && !is_unnamed, MESSAGE);
        call.findings.push(crate::krm::Finding::new(crate::krm::Severity::Warning, MESSAGE));
        return Ok(());
    }
    let (mut created, optional) = (created_maps(is_v0_1)?, optional_selectors(is_v0_1)?);
    created.extend(FieldSpec::additional(config, "additionalLabelFields")?);
    let counts = call.each(|item| {
        let mut count = 0;
        if is_v0_1 || !is_local_config(item) {
            for (specs, adds) in [(&created, true), (&optional, is_v0_1)] {
                FieldSpec::update_all(specs, item, &mut |field, field_path| {
                    count += labels.len();
                    with_entries(field, field_path, &labels, adds)
                })?;
            }
        }
        Ok(count)
    })?;
    if !is_v0_1 {
        call.info(format!("set {} labels in total", counts.iter().sum::<usize>()));
    }
    Ok(())
}
