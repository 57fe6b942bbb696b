apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: csv-to-json
  annotations:
    funi.dev/tags: http, data
spec:
  release: 1.0.0
  params:
    - {name: separator, value: ",", pattern: "^.$", description: What stands between two values}
  functionSpec:
    handler: {lang: starlark, path: handler.star}
