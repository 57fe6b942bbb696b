apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata:
  name: checksums
  annotations:
    funi.dev/tags: job, files
spec:
  release: 1.0.0
  params:
    - {name: folder, type: string, pattern: ^/, description: The absolute path of the folder}
    - {name: against, value: "", pattern: ^(/|$), description: That of a list that an earlier run printed}
  functionSpec:
    process:
      command: [sh, checksums.sh, "{{params.folder}}", "{{params.against}}"]
