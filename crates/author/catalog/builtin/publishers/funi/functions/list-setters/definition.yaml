apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: ListSetters}
  description: Reports the setters of a package, with their values.
  tags: [setters]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: list-setters}
      schema:
        openAPIV3Schema:
          type: object
          properties: {}
