# Counts a file's words, lines or bytes. A relative path starts in this folder.
#   funi run count -f examples/run -p file="$PWD/README.md" -p unit=l
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: count
spec:
  params:
    - name: file
    - name: unit
      value: w
      enum: [w, l, c]
  functionSpec:
    process:
      command: [wc, "-{{params.unit}}", "--", "{{params.file}}"]
---
# `funi up examples/run` runs this once, and again only when it is edited.
apiVersion: core.openfunction.io/v1beta1
kind: FunctionRun
metadata:
  name: count-myself
spec:
  functionRef:
    name: count
  params:
    - name: file
      value: count.yaml
  retries: 2
  timeout: 30s
