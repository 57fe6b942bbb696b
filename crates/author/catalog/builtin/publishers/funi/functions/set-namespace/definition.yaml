apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: SetNamespace}
  description: Sets namespaces, and the references to them.
  tags: [mutator, metadata]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: set-namespace}
      schema:
        openAPIV3Schema:
          type: object
          required: [namespace]
          properties:
            namespace: {type: string, description: The new namespace}
            namespaceMatcher: {type: string, description: Only this namespace is replaced}
