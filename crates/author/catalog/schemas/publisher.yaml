type: object
required: [apiVersion, kind, metadata, spec]
properties:
  apiVersion: {enum: [config.kubernetes.io/v1alpha1], x-expected: config.kubernetes.io/v1alpha1}
  kind: {enum: [Publisher], x-expected: Publisher}
  metadata:
    type: object
    required: [name]
    x-kubernetes-preserve-unknown-fields: true
    properties:
      name: {type: string}
  spec:
    type: object
    required: [type, maintainers]
    properties:
      type:
        description: community, company, organisation or individual
        enum: [community, company, organisation, organization, individual]
        x-expected: community, company, organisation or individual
      description: {type: string}
      home: &url {type: string, pattern: "^https?://[^ ]+$", x-expected: an https URL}
      domain: {type: string, pattern: "^[a-z0-9-]+([.][a-z0-9-]+)+$", x-expected: a mail domain in lower case}
      maintainers:
        description: who answers for its entries
        type: array
        minItems: 1
        x-expected: a list of at least one maintainer
        items: {type: string}
      publicKey: {type: string}
      defaults:
        type: object
        properties:
          license: {type: string}
          home: *url
          tags: {type: array, items: {type: string}}
