apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: ApplyReplacements}
  description: Copies a field's value into other fields, as kustomize's replacements do.
  tags: [mutator]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: false
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: apply-replacements}
      schema:
        openAPIV3Schema:
          type: object
          required: [replacements]
          properties:
            replacements:
              type: array
              items:
                type: object
                required: [source, targets]
                properties:
                  source:
                    description: One resource, by group, version, kind, name and namespace, with its fieldPath and options
                    type: object
                  targets:
                    type: array
                    items:
                      type: object
                      required: [select]
                      properties:
                        select: {type: object, description: The resources to change}
                        reject: {type: array, items: {type: object}, description: Those to leave out}
                        fieldPaths: {type: array, items: {type: string}, description: "Such as spec.containers.[name=web].image"}
                        options:
                          type: object
                          properties:
                            delimiter: {type: string, description: Splits the field into parts}
                            index: {type: integer, description: The part to replace}
                            create: {type: boolean, description: Whether to add a field that is missing}
