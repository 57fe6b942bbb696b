# Passes the readings that are too warm on to a second subject. A stream must hold both subjects:
#   nats stream add sensors --subjects 'sensors.>' --defaults
#   nats publish sensors.readings '{"celsius": 31}'
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: thermostat
spec:
  params:
    - name: address
      value: 127.0.0.1:4222
    - name: limit
      value: 30
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            reading = request.json()
            if reading["celsius"] > ctx.params["limit"]:
                ctx.send("alerts", reading)
    serving:
      pubsub:
        bus:
          type: pubsub.jetstream
          metadata:
            - name: natsURL
              value: "nats://{{params.address}}"
      inputs:
        - name: readings
          component: bus
          topic: sensors.readings
      outputs:
        - name: alerts
          component: bus
          topic: sensors.alerts
