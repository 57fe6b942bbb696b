# Prints each page view, with one replica for each 20 that wait. What it cannot read goes to `views-dead`.
#   echo '{"page": "/home"}' | kcat -P -b 127.0.0.1:9092 -t views
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: views
spec:
  params:
    - name: address
      value: 127.0.0.1:9092
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            print("viewed", request.json()["page"])
    serving:
      pubsub:
        bus:
          type: pubsub.kafka
          metadata:
            - name: brokers
              value: "{{params.address}}"
            - name: initialOffset
              value: oldest
      inputs:
        - name: views
          component: bus
          topic: views
          params:
            deadLetterTopic: views-dead
      triggers:
        - type: kafka
          metadata:
            bootstrapServers: "{{params.address}}"
            topic: views
            consumerGroup: views
            lagThreshold: "20"
