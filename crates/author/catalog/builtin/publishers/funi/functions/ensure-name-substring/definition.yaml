apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: EnsureNameSubstring}
  description: Renames resources, and the references to them.
  tags: [mutator, names]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: ensure-name-substring}
      schema:
        openAPIV3Schema:
          type: object
          required: [substring]
          properties:
            substring: {type: string, description: What every name must hold}
            editMode: {type: string, enum: [prepend, append], default: prepend, description: Where it is added}
            additionalNameFields:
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
