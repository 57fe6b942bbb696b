description: One that answers 503
params: {url: "https://shop.example.com/healthz"}
request: {method: POST}
answers:
  site: {status: 503}
expected: {status: 502, output: "down: the status is 503, not 200"}
