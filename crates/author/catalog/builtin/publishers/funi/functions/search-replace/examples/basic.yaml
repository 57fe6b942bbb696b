description: Another registry
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: SearchReplace
  metadata: {name: example}
  data:
    by-value-regex: docker.io/(.*)
    put-value: mirror.example.com/${1}
input: |
  apiVersion: v1
  kind: Pod
  metadata:
    name: shop
  spec:
    containers:
      - name: web
        image: docker.io/nginx
expected: |
  apiVersion: v1
  kind: Pod
  metadata:
    name: shop
  spec:
    containers:
      - name: web
        image: mirror.example.com/nginx
