# What browser.js expects, on either backend.
apiVersion: core.openfunction.io/v1beta1
kind: FunctionTemplate
metadata: {name: typed}
spec:
  params:
    - {name: word, description: <i>Any</i> word, type: string, pattern: "^[a-z]+$"}
    - {name: times, value: 2, minimum: 1}
    - {name: loud, value: false}
    - {name: tone, value: dry, enum: [dry, warm]}
    - {name: tags, value: [a]}
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            return ctx.params
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata: {name: page}
spec:
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            print("got " + request.body)
            headers = {"Content-Type": "text/html", "Set-Cookie": "from=function", "X-Seen": request.headers.get("authorization", "no login")}
            return response(request.body or "<p>A page", status=int(request.query.get("status", "200")), headers=headers)
    serving:
      scaleOptions: {minReplicas: 1}
      annotations: {com.openfaas.retry.attempts: "1"}
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata: {name: locked}
spec:
  functionSpec:
    handler: {lang: starlark, source: "def handle(request): pass"}
    serving: {secrets: [absent-key], scaleOptions: {minReplicas: 1}}
---
apiVersion: core.openfunction.io/v1beta1
kind: Function
metadata: {name: averyveryveryveryveryveryveryveryveryveryveryveryverylongname}
spec:
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            for number in range(int(request.query["lines"])):
                print("%d %s" % (number, "x" * int(request.query["width"])))
            print("end of " + request.query["lines"])
---
apiVersion: core.openfunction.io/v1beta1
kind: FunctionRun
metadata: {name: report}
spec:
  functionSpec:
    handler:
      lang: starlark
      source: |
        def handle(request):
            print("counting the orders")
            return response(status=500)
