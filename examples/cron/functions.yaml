# A function that runs every two seconds, and needs no broker.
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata:
  name: heartbeat
spec:
  params:
    - name: schedule
      value: "@every 2s"
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            print("tick at", request.headers.get("ce-time", "no time"))
    serving:
      bindings:
        clock:
          type: bindings.cron
          metadata:
            - name: schedule
              value: "{{params.schedule}}"
      inputs:
        - name: tick
          component: clock
