description: From development to production
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: SetNamespace
  metadata: {name: example}
  namespace: prod
input: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
    namespace: dev
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: shop
    namespace: prod
