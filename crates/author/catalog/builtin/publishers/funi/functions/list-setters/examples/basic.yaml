description: One setter
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: ListSetters
  metadata: {name: example}
input: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    replicas: "3" # kpt-set: ${replicas}
reports: ["Name: replicas"]
