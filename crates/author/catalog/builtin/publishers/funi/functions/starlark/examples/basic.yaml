description: A limit on replicas
config: |
  apiVersion: fn.kpt.dev/v1alpha1
  kind: StarlarkRun
  metadata: {name: example}
  params: {most: 5}
  source: |
    for resource in ctx.resource_list["items"]:
        spec = resource["spec"]
        spec["replicas"] = min(spec["replicas"], ctx.params["most"])
input: |
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: shop
  spec:
    replicas: 20
expected: |
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: shop
  spec:
    replicas: 5
