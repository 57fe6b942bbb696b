apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: StarlarkRun}
  description: Runs a Starlark script over the resources.
  tags: [mutator, validator, generator]
  versions:
    - name: v1alpha1
      idempotent: false
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: starlark}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            source: {type: string, description: The script}
            sourceFile: {type: string, description: "A file of the package, in place of `source`"}
            params: {type: object, description: "What the script reads as `ctx.params`"}
