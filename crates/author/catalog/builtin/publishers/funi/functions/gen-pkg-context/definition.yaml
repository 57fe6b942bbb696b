apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: GenPkgContext}
  description: Writes each Kptfile's name into a ConfigMap that other functions can read.
  tags: [generator]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: gen-pkg-context}
      schema:
        openAPIV3Schema:
          type: object
          properties: {}
