//! A value arrives whole whatever it holds, and resolving the output again changes nothing.
#![no_main]

use funi_model::{Resolution, resolve_remote};
use serde_json::{Value, json};

fn resolve(function: &Value) -> Resolution {
    resolve_remote([("fuzz", function)], |_| Vec::new())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (written, value) = text.split_once('\0').unwrap_or((text, text));
    let first = resolve(&json!({
        "apiVersion": "core.openfunction.io/v1beta1",
        "kind": "Function",
        "metadata": {"name": "f"},
        "spec": {
            "params": [{"name": "a", "value": value}],
            "functionSpec": {"image": "i", "serving": {"params": {"WRITTEN": written, "WHOLE": "{{params.a}}"}}},
        },
    }));
    let Some(output) = first.output.resources().next() else { return };
    let environment = &first.functions[0].workload.environment;
    assert_eq!(environment["WHOLE"], value);
    if !written.contains("param") {
        assert_eq!(environment["WRITTEN"], written);
    }
    let second = resolve(&output.to_json());
    assert_eq!(&second.functions[0].workload.environment, environment);
    assert_eq!(second.output.resources().next(), Some(output));
});
