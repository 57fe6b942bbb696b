apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: alerts-to-chat
  annotations:
    funi.dev/tags: http, monitoring, webhook
spec:
  release: 1.0.0
  params:
    - {name: url, value: chat-url, description: The secret that holds the chat's URL}
    - {name: token, value: alerts-token, description: The secret that callers must show}
    - {name: most, value: 10, minimum: 1, description: How many alerts one message lists}
  functionSpec:
    handler: {lang: starlark, path: handler.star}
    serving:
      secrets: ["{{params.token}}"]
      bindings:
        chat:
          type: bindings.http
          metadata:
            - name: url
              secretKeyRef: {name: "{{params.url}}", key: "{{params.url}}"}
      outputs:
        - {name: chat, component: chat}
