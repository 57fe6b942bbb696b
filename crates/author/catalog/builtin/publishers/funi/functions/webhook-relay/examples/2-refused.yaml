description: One with another token goes nowhere
params: {url: "https://ci.example.com/hook", header: X-Gitlab-Token}
secrets: {webhook-token: s3cret}
request:
  headers: {X-Gitlab-Token: guess}
  body: "{}"
expected: {status: 401, output: the token is wrong, sent: {}}
