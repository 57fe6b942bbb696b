apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: SetImage}
  description: Changes an image in Pods and workloads.
  tags: [mutator, images]
  versions:
    - name: v1alpha1
      idempotent: false
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: set-image}
      schema:
        openAPIV3Schema:
          type: object
          required: [image]
          properties:
            image:
              type: object
              required: [name]
              properties:
                name: {type: string, description: "The image to change, without its tag"}
                newName: {type: string, description: Replaces its name}
                newTag: {type: string, description: Replaces its tag}
                digest: {type: string, description: Takes the place of its tag}
                tagSuffix: {type: string, description: Is added to its tag}
            additionalImageFields:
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
