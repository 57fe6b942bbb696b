description: The target answers 503
params: {url: "https://ci.example.com/hook"}
secrets: {webhook-token: s3cret}
request:
  headers: {Authorization: s3cret}
  body: "{}"
answers:
  target: {status: 503}
expected: {status: 502, output: the target answers 503}
