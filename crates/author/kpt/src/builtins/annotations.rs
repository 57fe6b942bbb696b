//! The `set-annotations` function, which annotates resources and their pod templates.

use anyhow::{Result, ensure};
use funi_yaml::Map;

use crate::builtins::Call;
use crate::builtins::config::pairs;
use crate::builtins::field_spec::{FieldSpec, POD_TEMPLATES, with_entries};
use crate::krm::Finding;

pub(crate) fn run(call: &mut Call<'_>) -> Result<()> {
    let config = call.config()?;
    let annotations = pairs(config.data_or("annotations"), "annotations")?;
    ensure!(!annotations.is_empty(), "the configuration has no annotations");
    let mut specs = FieldSpec::additional(config, "additionalAnnotationFields")?;
    for (types, holder) in [("", ""), ("batch//CronJob", "spec/jobTemplate")].into_iter().chain(POD_TEMPLATES)
    {
        specs.push(FieldSpec::of(types, &format!("+{holder}/metadata/annotations"))?);
    }
    let json = funi_yaml::Node::from(annotations.iter().cloned().collect::<Map>()).to_json();
    let message = format!("set annotations: {json}");
    let any = call.report_each(|item| {
        let mut findings = Vec::new();
        FieldSpec::update_all(&specs, item, &mut |field, field_path| {
            findings.push(Finding::info(&message).at_field(field_path));
            with_entries(field, field_path, &annotations, true)
        })?;
        Ok(findings)
    })?;
    if !any {
        call.info("no annotations applied");
    }
    Ok(())
}
