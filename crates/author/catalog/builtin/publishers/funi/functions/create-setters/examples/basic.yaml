description: A setter for the environment
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: CreateSetters
  metadata: {name: example}
  data: {env: dev}
input: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    database: shop-dev
expected: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    database: shop-dev # kpt-set: shop-${env}
reports: ["kpt-set: shop-${env}"]
