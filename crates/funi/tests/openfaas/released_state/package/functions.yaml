apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata: {name: recorder}
spec:
  functionSpec:
    process: {command: [sh, -c, 'echo "$Http_Method $Http_Path?$Http_Query $Http_X_Order $(cat)" >> delivered'], mode: serializing}
    serving: {secrets: [later]}
---
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata: {name: job}
spec:
  params: [{name: text, value: migrate}]
  functionSpec:
    process: {command: [sh, -c, 'echo $0 >> ran', '{{params.text}}']}
---
apiVersion: core.openfunction.io/v1beta1
kind: FunctionRun
metadata: {name: once}
spec: {functionRef: {name: job}}
