apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: IncludeFile}
  description: Fills marked fields with the text of files.
  tags: [mutator, files]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: include-file}
      schema:
        openAPIV3Schema:
          type: object
          properties: {}
