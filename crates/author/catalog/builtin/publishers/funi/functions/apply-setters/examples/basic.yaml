description: Another environment
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: ApplySetters
  metadata: {name: example}
  data: {env: prod}
input: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    database: shop-dev # kpt-set: shop-${env}
expected: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    database: shop-prod # kpt-set: shop-${env}
