apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: ApplySetters}
  description: Fills the fields that are marked with setters.
  tags: [mutator, setters]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: apply-setters}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            data:
              description: A value for each setter
              type: object
              additionalProperties: {type: string}
