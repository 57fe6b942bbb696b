description: A site that answers `all is well`
params: {url: "https://shop.example.com/healthz", schedule: "*/5 * * * *", contains: well}
request: {method: POST}
answers:
  site: {body: all is well}
expected: {output: up}
