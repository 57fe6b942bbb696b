apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: SearchReplace}
  description: Finds fields by their value or path, and can change them.
  tags: [mutator, search]
  versions:
    - name: v1alpha1
      idempotent: false
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: search-replace}
      schema:
        openAPIV3Schema:
          type: object
          required: [data]
          properties:
            data:
              type: object
              properties:
                by-value: {type: string, description: The whole value}
                by-value-regex: {type: string, description: A pattern for the value}
                by-path: {type: string, description: "Such as `a.b[0].c`, with `[*]` for any element, `*` for any key and `**` for any depth"}
                by-file-path: {type: string, description: A glob for the file}
                put-value: {type: string, description: "The new value, in which `${1}` is the pattern's first group"}
                put-comment: {type: string, description: The field's new comment}
