description: A webhook with the token
params: {url: "https://ci.example.com/hook"}
secrets: {webhook-token: s3cret}
request:
  headers: {Authorization: Bearer s3cret, Content-Type: application/json}
  body: '{"ref": "main"}'
expected:
  status: 204
  sent:
    target: ['{"ref": "main"}']
