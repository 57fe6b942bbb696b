//! The `krmfn.star` module, which matches resources by type, name or namespace.

use starlark::environment::GlobalsBuilder;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::dict::DictRef;

/// Returns the string at `key`, or an empty string if there is none.
fn text<'v>(dict: &DictRef<'v>, key: &str) -> &'v str {
    dict.get_str(key).and_then(Value::unpack_str).unwrap_or_default()
}

fn metadata<'v>(resource: &DictRef<'v>, key: &str) -> &'v str {
    resource.get_str("metadata").and_then(DictRef::from_value).map_or("", |metadata| text(&metadata, key))
}

#[starlark_module]
pub(super) fn members(builder: &mut GlobalsBuilder) {
    fn match_gvk<'v>(resource: DictRef<'v>, api_version: &str, kind: &str) -> anyhow::Result<bool> {
        let matches = |key, wanted: &str| wanted.is_empty() || text(&resource, key) == wanted;
        let version = text(&resource, "apiVersion").rsplit('/').next();
        Ok((matches("apiVersion", api_version) || version == Some(api_version)) && matches("kind", kind))
    }

    fn match_name<'v>(resource: DictRef<'v>, name: &str) -> anyhow::Result<bool> {
        Ok(metadata(&resource, "name") == name)
    }

    fn match_namespace<'v>(resource: DictRef<'v>, namespace: &str) -> anyhow::Result<bool> {
        Ok(metadata(&resource, "namespace") == namespace)
    }
}
