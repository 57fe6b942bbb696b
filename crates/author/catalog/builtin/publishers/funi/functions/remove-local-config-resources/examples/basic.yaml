description: Before applying
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: RemoveLocalConfigResources
  metadata: {name: example}
input: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: setters
    annotations:
      config.kubernetes.io/local-config: "true"
  ---
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
