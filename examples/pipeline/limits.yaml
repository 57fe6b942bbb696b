apiVersion: fn.kpt.dev/v1alpha1
kind: StarlarkRun
metadata:
  name: limits
  annotations:
    config.kubernetes.io/local-config: "true"
sourceFile: limits.star
params:
  limits:
    memory: 256Mi
