# An ordinary program: the request is its input, and its output is the reply.
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: sort
spec:
  functionSpec:
    process:
      command: [sort]
      mode: serializing
---
# A stream of server-sent events: each reaches the caller as it is printed.
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: countdown
spec:
  functionSpec:
    process:
      command: [sh, countdown.sh]
      mode: streaming
    serving:
      params:
        content_type: text/event-stream
