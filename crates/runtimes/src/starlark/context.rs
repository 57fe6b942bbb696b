//! `ctx`: what a handler knows beside its request.

use std::path::Path;

use anyhow::{Context, bail};
use starlark::environment::GlobalsBuilder;
use starlark::starlark_module;
use starlark::values::Value;
use starlark::values::dict::AllocDict;
use starlark::values::none::NoneType;

pub(super) fn define(globals: &mut GlobalsBuilder, params: &serde_json::Map<String, serde_json::Value>) {
    globals.namespace_no_docs("ctx", |ctx| {
        ctx.set("params", params);
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        ctx.set("environment", AllocDict(std::env::vars_os().map(|(name, value)| (text(name), text(value)))));
        functions(ctx);
    });
}

#[starlark_module]
fn functions(ctx: &mut GlobalsBuilder) {
    fn secret(name: &str) -> anyhow::Result<String> {
        let file =
            Path::new(&std::env::var_os("FUNI_SECRETS").context("FUNI_SECRETS is not set")?).join(name);
        if name.contains('/') || !file.is_file() {
            bail!(
                "none of this function's secrets has the key {name:?}; list its secret in `serving.secrets`"
            );
        }
        std::fs::read_to_string(file).with_context(|| format!("cannot read the secret {name:?} as text"))
    }

    fn send(output: &str, data: Value<'_>) -> anyhow::Result<NoneType> {
        bail!("cannot send a {} to {output:?}: outputs are not supported", data.get_type())
    }
}
