//! Keeps a user who may create Functions from gaining further rights through the operator. The rules are those of
//! Kubernetes's baseline standard for pods, checked on the final pod template.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::manifest::pod::items;
use crate::settings::Allowances;

/// The fields that a volume may have without `functions.allow.hostPath`.
const VOLUMES: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// The capabilities that container runtimes grant by default.
const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const SELINUX_TYPES: [&str; 4] = ["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];
const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Returns one line for each thing in a pod template that the installation does not allow.
pub fn refusals(pod: &Value, allow: Allowances) -> Vec<String> {
    let rules = [
        (allow.privileged, "privileged", privileges(pod)),
        (allow.host_namespaces, "hostNamespaces", host_access(&pod["spec"])),
        (allow.host_path, "hostPath", host_volumes(&pod["spec"])),
    ];
    let mut lines = Vec::new();
    for (_, setting, found) in rules.into_iter().filter(|(is_allowed, ..)| !is_allowed) {
        lines
            .extend(found.iter().map(|what| format!("{what} needs the chart's `functions.allow.{setting}`")));
    }
    lines
}

/// The service accounts that a pod spec names, other than the namespace's default.
pub fn service_accounts(spec: &Value) -> impl Iterator<Item = &str> {
    let named = ["serviceAccountName", "serviceAccount"].into_iter().filter_map(|field| spec[field].as_str());
    named.filter(|name| !matches!(*name, "" | "default"))
}

/// The secrets that a pod spec reads or pulls with, each with whether the pod can do without it.
pub fn secrets(spec: &Value) -> BTreeSet<(&str, bool)> {
    fn walk<'a>(value: &'a Value, found: &mut BTreeSet<(&'a str, bool)>) {
        items(value).for_each(|item| walk(item, found));
        for (key, field) in value.as_object().into_iter().flatten() {
            if key == "secret" || key == "secretKeyRef" || key == "secretRef" || key.ends_with("SecretRef") {
                let names = ["name", "secretName"].into_iter().filter_map(|key| field[key].as_str());
                found.extend(names.map(|name| (name, field["optional"] == true)));
            }
            walk(field, found);
        }
    }
    let pulled = items(&spec["imagePullSecrets"]).filter_map(|secret| secret["name"].as_str());
    let mut found = pulled.map(|name| (name, false)).collect();
    walk(spec, &mut found);
    found
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(|group| items(&spec[group]))
}

/// Whether a field has any value other than null, `false`, zero or the empty string.
fn is_set(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == 0 || *value == "")
}

fn privileges(pod: &Value) -> BTreeSet<String> {
    let spec = &pod["spec"];
    let mut found = BTreeSet::new();
    for context in containers(spec).chain([spec]).map(|holder| &holder["securityContext"]) {
        let labels = &context["seLinuxOptions"];
        let is_custom_type =
            is_set(&labels["type"]) && !SELINUX_TYPES.iter().any(|known| labels["type"] == *known);
        let fields = [
            ("privileged", is_set(&context["privileged"])),
            ("procMount", is_set(&context["procMount"]) && context["procMount"] != "Default"),
            ("seccompProfile", context["seccompProfile"]["type"] == "Unconfined"),
            ("appArmorProfile", context["appArmorProfile"]["type"] == "Unconfined"),
            ("seLinuxOptions", is_custom_type || is_set(&labels["user"]) || is_set(&labels["role"])),
            ("windowsOptions.hostProcess", is_set(&context["windowsOptions"]["hostProcess"])),
            ("sysctls", items(&context["sysctls"]).next().is_some()),
        ];
        found.extend(
            fields.iter().filter(|field| field.1).map(|field| format!("`securityContext.{}`", field.0)),
        );
        let added = items(&context["capabilities"]["add"]);
        let beyond = added.filter(|name| !CAPABILITIES.iter().any(|known| *name == known));
        found.extend(beyond.map(|name| format!("the capability {name}")));
    }
    for (name, profile) in pod["metadata"]["annotations"].as_object().into_iter().flatten() {
        if name.starts_with(APPARMOR_ANNOTATION) && profile == "unconfined" {
            found.insert(format!("the annotation `{name}`"));
        }
    }
    if spec["priorityClassName"].as_str().is_some_and(|class| class.starts_with("system-")) {
        found.insert("a system `priorityClassName`".into());
    }
    found
}

fn host_access(spec: &Value) -> BTreeSet<String> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| is_set(&spec[field]));
    let mut found: BTreeSet<_> = shared.map(|field| format!("`{field}`")).collect();
    for container in containers(spec) {
        if items(&container["ports"]).any(|port| is_set(&port["hostPort"])) {
            found.insert("`hostPort`".into());
        }
        // The kubelet makes these calls, from the node's own network.
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|name| &container[name]);
        let hooks = ["postStart", "preStop"].map(|name| &container["lifecycle"][name]);
        let names_host =
            |call: &Value| is_set(&call["httpGet"]["host"]) || is_set(&call["tcpSocket"]["host"]);
        if probes.into_iter().chain(hooks).any(names_host) {
            found.insert("`host` in a probe or hook".into());
        }
    }
    found
}

fn host_volumes(spec: &Value) -> BTreeSet<String> {
    let types = items(&spec["volumes"]).filter_map(Value::as_object).flat_map(serde_json::Map::keys);
    types.filter(|name| !VOLUMES.contains(&name.as_str())).map(|name| format!("a `{name}` volume")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_the_node_is_refused_until_its_own_setting_allows_it() {
        let privileged = Allowances { privileged: true, ..Allowances::default() };
        let host_namespaces = Allowances { host_namespaces: true, ..Allowances::default() };
        let host_path = Allowances { host_path: true, ..Allowances::default() };
        let container = |fields| json!({"initContainers": [fields]});
        let context = |fields| container(json!({"securityContext": fields}));
        for (spec, named, allowance) in [
            (context(json!({"privileged": true})), "privileged`", privileged),
            (context(json!({"capabilities": {"add": ["KILL", "SYS_ADMIN"]}})), "SYS_ADMIN", privileged),
            (context(json!({"procMount": "Unmasked"})), "procMount", privileged),
            (context(json!({"seLinuxOptions": {"type": "spc_t"}})), "seLinuxOptions", privileged),
            (json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}), "seccomp", privileged),
            (json!({"priorityClassName": "system-node-critical"}), "priorityClassName", privileged),
            (json!({"hostNetwork": true}), "hostNetwork", host_namespaces),
            (json!({"hostPID": true}), "hostPID", host_namespaces),
            (container(json!({"ports": [{"hostPort": 80}]})), "hostPort", host_namespaces),
            (container(json!({"livenessProbe": {"httpGet": {"host": "a"}}})), "probe", host_namespaces),
            (json!({"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}), "`hostPath` volume", host_path),
            (json!({"volumes": [{"name": "a", "nfs": {}}]}), "`nfs` volume", host_path),
        ] {
            let pod = json!({"spec": spec});
            let refused = refusals(&pod, Allowances::default());
            assert!(matches!(&refused[..], [line] if line.contains(named)), "{pod}: {refused:?}");
            assert_eq!(refusals(&pod, allowance), [""; 0], "{pod}");
        }
    }

    #[test]
    fn what_is_switched_off_or_harmless_passes() {
        let pod = json!({"spec": {
            "hostNetwork": false,
            "volumes": [{"name": "a", "emptyDir": {}}],
            "containers": [{"ports": [{"hostPort": 0}], "securityContext": {"privileged": false}}],
        }});
        assert_eq!(refusals(&pod, Allowances::default()), [""; 0]);
    }

    #[test]
    fn secrets_and_accounts_are_found_under_every_spelling() {
        let spec = json!({
            "serviceAccount": "old",
            "serviceAccountName": "default",
            "imagePullSecrets": [{"name": "a"}],
            "volumes": [{"secret": {"secretName": "b"}}, {"projected": {"sources": [{"secret": {"name": "c"}}]}}],
            "containers": [{
                "envFrom": [{"secretRef": {"name": "d", "optional": true}}],
                "env": [{"valueFrom": {"secretKeyRef": {"name": "e"}}}],
            }],
        });
        assert_eq!(service_accounts(&spec).collect::<Vec<_>>(), ["old"]);
        assert_eq!(
            secrets(&spec),
            [("a", false), ("b", false), ("c", false), ("d", true), ("e", false)].into()
        );
    }
}
