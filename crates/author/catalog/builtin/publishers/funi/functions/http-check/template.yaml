apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: http-check
  annotations:
    funi.dev/tags: cron, monitoring
spec:
  release: 1.0.0
  params:
    - {name: url, type: string, pattern: "^https?://", description: What to ask for}
    - {name: schedule, value: "@every 1m", description: A cron schedule}
    - {name: status, value: 200, minimum: 200, maximum: 599, description: The right status}
    - {name: contains, value: "", description: Text that the body must hold}
  functionSpec:
    handler: {lang: starlark, path: handler.star}
    serving:
      annotations:
        com.openfaas.retry.attempts: "3"
      bindings:
        clock:
          type: bindings.cron
          metadata:
            - {name: schedule, value: "{{params.schedule}}"}
        site:
          type: bindings.http
          metadata:
            - {name: url, value: "{{params.url}}"}
            - {name: errorIfNot2XX, value: "false"}
      inputs:
        - {name: tick, component: clock}
      outputs:
        - {name: site, component: site, operation: get}
