apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: checksums
  annotations:
    funi.dev/tags: job, files
spec:
  release: 1.0.0
  params:
    - {name: folder, type: string, description: The folder to read}
    - {name: against, value: "", description: A list that an earlier run printed}
  functionSpec:
    process:
      command: [sh, checksums.sh, "{{params.folder}}", "{{params.against}}"]
