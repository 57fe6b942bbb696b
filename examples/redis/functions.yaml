# A Python program that reads orders from one Redis stream, and publishes invoices to another.
#   redis-cli xadd orders '*' data '{"id": 7, "prices": [3, 4]}'
#   redis-cli xrange invoices - +
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: billing
spec:
  params:
    - name: address
      value: 127.0.0.1:6379
  functionSpec:
    process:
      command: [python3, billing.py]
    serving:
      pubsub:
        bus:
          type: pubsub.redis
          metadata:
            - name: redisHost
              value: "{{params.address}}"
      inputs:
        - name: orders
          component: bus
          topic: orders
      outputs:
        - name: invoices
          component: bus
          topic: invoices
