description: A new tag
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: SetImage
  metadata: {name: example}
  image: {name: nginx, newTag: "1.29"}
input: |
  apiVersion: v1
  kind: Pod
  metadata:
    name: shop
  spec:
    containers:
      - name: web
        image: nginx:1.27
expected: |
  apiVersion: v1
  kind: Pod
  metadata:
    name: shop
  spec:
    containers:
      - name: web
        image: nginx:1.29
