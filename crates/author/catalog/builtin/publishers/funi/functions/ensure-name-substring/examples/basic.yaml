description: A prefix
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: EnsureNameSubstring
  metadata: {name: example}
  substring: prod-
input: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: prod-shop
