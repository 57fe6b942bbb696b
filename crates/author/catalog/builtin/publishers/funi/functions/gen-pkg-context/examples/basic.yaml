description: A package named shop
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: GenPkgContext
  metadata: {name: example}
input: |
  apiVersion: kpt.dev/v1
  kind: Kptfile
  metadata:
    name: shop
expected: |
  apiVersion: kpt.dev/v1
  kind: Kptfile
  metadata:
    name: shop
  ---
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: kptfile.kpt.dev
    annotations:
      config.kubernetes.io/local-config: "true"
  data:
    name: shop
