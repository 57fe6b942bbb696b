//! `funi up` in place of OpenFaaS: its API, its clients, async calls, containers and scaling.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod api;
mod client;
mod containers;
mod durability;
mod queued;
mod removal;
mod scaling;
mod state_folder;

use serde_json::{Value, json};

/// A Function to deploy through the API, whose handler has this body.
fn script(name: &str, body: &str, serving: &Value) -> Value {
    let handler = json!({"lang": "starlark", "source": format!("def handle(request):\n  {body}\n")});
    let spec = json!({"functionSpec": {"handler": handler, "serving": serving}});
    json!({"apiVersion": "core.openfunction.io/v1beta1", "kind": "Function", "metadata": {"name": name}, "spec": spec})
}
