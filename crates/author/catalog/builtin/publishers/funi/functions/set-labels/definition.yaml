apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: SetLabels}
  description: Sets labels, also in selectors and templates.
  tags: [mutator, metadata]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: set-labels}
      schema:
        openAPIV3Schema:
          type: object
          required: [labels]
          properties:
            labels:
              description: The labels to set
              type: object
              additionalProperties: {type: string}
            additionalLabelFields:
              description: More fields to change
              type: array
              items:
                type: object
                required: [path]
                properties:
                  group: {type: string}
                  version: {type: string}
                  kind: {type: string}
                  path: {type: string, description: Such as spec/items/name}
                  create: {type: boolean, description: Whether to add a field that is missing}
