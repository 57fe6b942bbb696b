apiVersion: config.kubernetes.io/v1alpha1
kind: Publisher
metadata:
  name: funi
spec:
  type: community
  description: What is built into funi.
  maintainers: ["@funi"]
  defaults:
    license: Apache 2.0
