type: object
required: [config, input]
properties:
  description: {type: string}
  config: &yaml {type: string, x-expected: "YAML as a block of text, after `|`"}
  input: *yaml
  expected: *yaml
  fails: {type: boolean}
  reports: {type: array, items: {type: string}}
