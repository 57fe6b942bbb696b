apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: webhook-relay
  annotations:
    funi.dev/tags: http, webhook
spec:
  release: 1.0.0
  params:
    - {name: url, type: string, pattern: "^https?://", description: Where each webhook goes}
    - {name: token, value: webhook-token, description: The secret that callers must show}
    - {name: header, value: Authorization, description: "Where they show it, with or without `Bearer`"}
  functionSpec:
    handler: {lang: starlark, path: handler.star}
    serving:
      secrets: ["{{params.token}}"]
      bindings:
        target:
          type: bindings.http
          metadata:
            - {name: url, value: "{{params.url}}"}
            - {name: errorIfNot2XX, value: "false"}
      outputs:
        - {name: target, component: target}
