//! The fields in which one resource refers to another by name.

use anyhow::Result;

use crate::builtins::field_spec::{FieldSpec, POD_TEMPLATES};

/// For each kind, the paths in a pod spec that refer to a resource of that kind.
const IN_PODS: [(&str, &[&str]); 5] = [
    ("ConfigMap", &["volumes/configMap/name", "volumes/projected/sources/configMap/name"]),
    (
        "Secret",
        &["volumes/secret/secretName", "volumes/projected/sources/secret/name", "imagePullSecrets/name"],
    ),
    ("ServiceAccount", &["serviceAccountName"]),
    ("PersistentVolumeClaim", &["volumes/persistentVolumeClaim/claimName"]),
    ("PriorityClass", &["priorityClassName"]),
];

const IN_CONTAINERS: [(&str, &[&str]); 2] = [
    ("ConfigMap", &["env/valueFrom/configMapKeyRef/name", "envFrom/configMapRef/name"]),
    ("Secret", &["env/valueFrom/secretKeyRef/name", "envFrom/secretRef/name"]),
];

/// Each row has the kind referred to, the type that refers to it, and the field's path. An empty
/// kind means that the field is a map with its own `kind` and `name`.
const OUTSIDE_PODS: [(&str, &str, &str); 38] = [
    ("", "HorizontalPodAutoscaler", "spec/scaleTargetRef"),
    ("", "RoleBinding", "roleRef"),
    ("", "RoleBinding", "subjects[]"),
    ("", "ClusterRoleBinding", "roleRef"),
    ("", "ClusterRoleBinding", "subjects[]"),
    ("ConfigMap", "Node", "spec/configSource/configMap"),
    ("ConfigMap", "Role", "rules/resourceNames[]"),
    ("ConfigMap", "ClusterRole", "rules/resourceNames[]"),
    ("ConfigMap", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap"),
    ("Secret", "Ingress", "spec/tls/secretName"),
    ("Secret", "Ingress", r"metadata/annotations/ingress.kubernetes.io\/auth-secret"),
    ("Secret", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret"),
    ("Secret", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
    ("Secret", "ServiceAccount", "imagePullSecrets/name"),
    ("Secret", "StorageClass", "parameters/secretName"),
    ("Secret", "StorageClass", "parameters/adminSecretName"),
    ("Secret", "StorageClass", "parameters/userSecretName"),
    ("Secret", "StorageClass", "parameters/secretRef"),
    ("Secret", "Role", "rules/resourceNames[]"),
    ("Secret", "ClusterRole", "rules/resourceNames[]"),
    ("Secret", "PersistentVolume", "spec/azureFile/secretName"),
    (
        "Secret",
        "serving.knative.dev//Service",
        "spec/template/spec/containers/env/valueFrom/secretKeyRef/name",
    ),
    ("Service", "StatefulSet", "spec/serviceName"),
    ("Service", "Ingress", "spec/backend/serviceName"),
    ("Service", "Ingress", "spec/defaultBackend/service/name"),
    ("Service", "Ingress", "spec/rules/http/paths/backend/serviceName"),
    ("Service", "Ingress", "spec/rules/http/paths/backend/service/name"),
    ("Service", "APIService", "spec/service"),
    ("Service", "ValidatingWebhookConfiguration", "webhooks/clientConfig/service"),
    ("Service", "MutatingWebhookConfiguration", "webhooks/clientConfig/service"),
    ("Service", "CustomResourceDefinition", "spec/conversion/webhook/clientConfig/service"),
    ("PersistentVolume", "PersistentVolumeClaim", "spec/volumeName"),
    ("PersistentVolume", "ClusterRole", "rules/resourceNames[]"),
    ("StorageClass", "PersistentVolume", "spec/storageClassName"),
    ("StorageClass", "PersistentVolumeClaim", "spec/storageClassName"),
    ("StorageClass", "StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
    ("IngressClass", "Ingress", "spec/ingressClassName"),
    ("Secret", "ServiceAccount", "secrets/name"),
];

/// Returns each kind with the fields that refer to resources of that kind.
pub(crate) fn all() -> Result<Vec<(&'static str, Vec<FieldSpec>)>> {
    let mut references: Vec<(&str, Vec<FieldSpec>)> = Vec::new();
    let mut add = |kind, types: &str, path: &str| {
        let spec = FieldSpec::of(types, path)?;
        match references.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, specs)) => specs.push(spec),
            None => references.push((kind, vec![spec])),
        }
        anyhow::Ok(())
    };
    for (types, template) in POD_TEMPLATES.into_iter().chain([("v1/Pod", ""), ("PodTemplate", "template")]) {
        for (holder, table) in
            [("", &IN_PODS[..]), ("containers", &IN_CONTAINERS), ("initContainers", &IN_CONTAINERS)]
        {
            for (kind, paths) in table {
                paths
                    .iter()
                    .try_for_each(|path| add(*kind, types, &format!("{template}/spec/{holder}/{path}")))?;
            }
        }
    }
    OUTSIDE_PODS.into_iter().try_for_each(|(kind, types, path)| add(kind, types, path))?;
    Ok(references)
}
