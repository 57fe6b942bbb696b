description: An owner
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: SetAnnotations
  metadata: {name: example}
  annotations: {owner: payments}
input: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
    annotations:
      owner: payments
