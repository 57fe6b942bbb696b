description: A Service's name as a setting
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: ApplyReplacements
  metadata: {name: example}
  replacements:
    - source: {kind: Service, fieldPath: metadata.name}
      targets:
        - select: {kind: ConfigMap}
          fieldPaths: [data.host]
input: |
  apiVersion: v1
  kind: Service
  metadata:
    name: db
  ---
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    host: unset
expected: |
  apiVersion: v1
  kind: Service
  metadata:
    name: db
  ---
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    host: db
