apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
spec:
  group: fn.kpt.dev
  names: {kind: RemoveLocalConfigResources}
  description: Removes the resources that are meant for tools and not for a cluster.
  tags: [mutator]
  versions:
    - name: v1alpha1
      idempotent: true
      configMap: true
      usage: README.md
      examples: [examples/basic.yaml]
      runtime: {builtin: remove-local-config-resources}
      schema:
        openAPIV3Schema:
          type: object
          properties: {}
