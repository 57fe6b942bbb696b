description: A tier
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: SetLabels
  metadata: {name: example}
  labels: {tier: web}
input: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
  spec:
    selector:
      app: shop
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
    labels:
      tier: web
  spec:
    selector:
      app: shop
      tier: web
