apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: CreateSetters}
  description: Marks the fields that hold the given values with setters.
  tags: [mutator, setters]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: create-setters}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            data:
              description: The present value of each setter
              type: object
              additionalProperties: {type: string}
