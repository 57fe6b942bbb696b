description: A file that holds the line `Welcome`
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: IncludeFile
  metadata: {name: example}
input: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    motd: "" # include-file: examples/motd.txt
expected: |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: shop
  data:
    motd: | # include-file: examples/motd.txt
      Welcome
