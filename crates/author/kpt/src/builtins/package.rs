//! The built-in functions that work on the package as a whole.

use anyhow::{Context, Result, ensure};
use funi_yaml::{Map, Node};

use crate::builtins::Call;
use crate::builtins::config::LOCAL_CONFIG;
use crate::builtins::fields::{FieldPath, with_value};
use crate::krm::{Finding, KPTFILE, Resource, Severity, parent_of};

/// The name of the ConfigMap that `gen-pkg-context` writes.
pub(crate) const CONTEXT: &str = "kptfile.kpt.dev";

/// Implements `gen-pkg-context`, which records each package's name in a ConfigMap.
pub(crate) fn generate_context(call: &mut Call<'_>) -> Result<()> {
    let kptfiles =
        call.items.iter().filter(|item| item.kind() == KPTFILE && item.path.as_deref() == Some(KPTFILE));
    let packages: Vec<_> =
        kptfiles.map(|kptfile| (kptfile.package.clone(), kptfile.name().to_owned())).collect();
    for (package, name) in packages {
        let is_context =
            |item: &Resource| item.package == package && item.name() == CONTEXT && item.kind() == "ConfigMap";
        let position = call.items.iter().position(is_context).unwrap_or(call.items.len());
        if position == call.items.len() {
            let annotations = Map::from_iter([(LOCAL_CONFIG, "true")]);
            let metadata =
                Map::from_iter([("name", Node::from(CONTEXT)), ("annotations", annotations.into())]);
            let fields = [
                ("apiVersion", Node::from("v1")),
                ("kind", "ConfigMap".into()),
                ("metadata", metadata.into()),
            ];
            let mut context = Resource::new(Map::from_iter(fields).into(), package);
            context.path = Some("package-context.yaml".into());
            call.items.push(context);
        }
        let context = &mut call.items[position];
        context
            .node
            .ensure_map(&["data"])
            .context("the context's `data` is not a map")?
            .get_or_insert("name")
            .set(name);
        call.findings.push(Finding::info("generated package context").in_file_of(context));
    }
    Ok(())
}

/// Implements `remove-local-config-resources`.
#[expect(clippy::unnecessary_wraps, reason = "all built-ins have one signature")]
pub(crate) fn remove_local_config(call: &mut Call<'_>) -> Result<()> {
    let is_local =
        |item: &mut Resource| item.annotation(LOCAL_CONFIG).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let removed: Vec<_> = call.items.extract_if(.., is_local).collect();
    call.findings.push(match removed.len() {
        0 => Finding::new(Severity::Warning, "Found no resources to prune with the local config annotation"),
        count => Finding::info(format!("Number of resources pruned: {count}")),
    });
    let finding =
        |item: &Resource| Finding::info(format!("Resource name: [{}]", item.name())).in_file_of(item);
    call.findings.extend(removed.iter().map(finding));
    Ok(())
}

/// Implements `include-file`, which fills each field marked `# include-file: PATH` with that file's
/// text.
pub(crate) fn include_files(call: &mut Call<'_>) -> Result<()> {
    let (files, everything) = (call.files, FieldPath::everything());
    let any = call.report_each(|item| {
        let (path, mut findings) = (item.full_path(), Vec::new());
        let folders = [parent_of(&path), &item.package];
        everything.update(&mut item.node, &mut |field, field_path| {
            let marker =
                field.comment().and_then(|comment| comment[1..].trim_start().strip_prefix("include-file:"));
            let Some(name) = marker.map(str::trim) else { return Ok(None) };
            ensure!(field.is_scalar(), "`{field_path}` is marked `include-file`, but is not a string");
            let file = files.read(name, &folders).with_context(|| format!("`{field_path}`"))?;
            findings.push(Finding::info(format!("included {}", file.path)).at_field(field_path));
            // Normalise line endings, so that the value does not depend on how Git checked the file
            // out.
            let text = file.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            Ok(Some(with_value(field, text)))
        })?;
        Ok(findings)
    })?;
    if !any {
        call.findings.push(Finding::new(Severity::Warning, "no field is marked `# include-file: PATH`"));
    }
    Ok(())
}
