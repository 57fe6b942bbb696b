type: object
required: [config, input]
properties:
  description: {type: string}
  config: &yaml {type: [string, object, array], x-expected: "resources, or their YAML as a block of text"}
  input: *yaml
  expected: *yaml
  fails: {type: boolean}
  reports: {type: array, items: {type: string}}
