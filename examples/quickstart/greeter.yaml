# One template, and three functions made from it.
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: greeter
spec:
  params:
    - name: greeting
      value: Hello
      description: How to greet
    - name: shout
      value: false
      description: Whether to answer in capitals
    - name: max
      type: integer
      value: 5
      minimum: 1
      description: The most replicas to run
  functionSpec:
    handler:
      lang: starlark
      path: greeter.star
    serving:
      scaleOptions:
        minReplicas: 0
        maxReplicas: "{{params.max}}"
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: hello
spec:
  functionRef:
    name: greeter
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: hola
spec:
  functionRef:
    name: greeter
  params:
    - name: greeting
      value: Hola
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: ahoy
spec:
  functionRef:
    name: greeter
  params:
    - name: greeting
      value: Ahoy
    - name: shout
      value: true
    - name: max
      value: 2
