type: object
required: [apiVersion, kind, spec]
properties:
  apiVersion: {enum: [config.kubernetes.io/v1alpha1], x-expected: config.kubernetes.io/v1alpha1}
  kind: {type: string}
  metadata: {type: object}
  spec:
    type: object
    required: [group, names, description, versions]
    properties:
      group:
        description: the API group of the function's configuration
        type: string
        pattern: "^[a-z0-9-]+([.][a-z0-9-]+)+$"
        x-expected: a domain name, such as fn.example.com
      names:
        type: object
        required: [kind]
        properties:
          kind: {type: string, pattern: "^[A-Z][A-Za-z0-9]*$", x-expected: "a kind, such as RequireLabels"}
      description: {type: string, pattern: "[^ ]", x-expected: a sentence on what the function does}
      publisher: {type: string}
      home: {type: string}
      maintainers: &texts {type: array, items: {type: string}}
      tags: *texts
      versions:
        type: array
        minItems: 1
        x-expected: a list of at least one version
        items:
          type: object
          required: [name, schema, idempotent, usage, examples, runtime]
          properties:
            name:
              type: string
              pattern: "^v[0-9]+((alpha|beta)[0-9]+)?$"
              x-expected: an API version, such as v1 or v1beta1
            idempotent: {type: boolean, description: whether a second run changes nothing}
            configMap: {type: boolean}
            license: {type: string}
            maintainers: *texts
            usage: {type: string, description: "a Markdown file of the entry, or a URL"}
            examples:
              description: files of the entry, or URLs
              type: array
              minItems: 1
              x-expected: a list of at least one example
              items: {type: string}
            schema:
              type: object
              required: [openAPIV3Schema]
              properties:
                openAPIV3Schema: {type: object}
            runtime:
              description: starlark, container or exec
              type: object
              minProperties: 1
              x-expected: a map with starlark, container or exec
              properties:
                builtin: {type: string}
                starlark:
                  type: object
                  required: [path]
                  properties:
                    path: {type: string}
                container:
                  type: object
                  required: [image]
                  properties:
                    image: {type: string}
                    sha256: &sha256
                      description: the digest of what is at `uri`
                      type: string
                      pattern: "^(sha256:)?[0-9a-f]{64}$"
                      x-expected: 64 hexadecimal digits, as a string
                    requireNetwork: {type: boolean}
                    requireStorageMount: {type: boolean}
                    requireFilesystem: {type: boolean}
                exec:
                  type: object
                  required: [platforms]
                  properties:
                    platforms:
                      type: array
                      minItems: 1
                      x-expected: a list of at least one platform
                      items:
                        type: object
                        required: [bin, os, arch, uri, sha256]
                        properties:
                          bin: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]*$", x-expected: a file's name}
                          os: {enum: [linux, darwin, windows], x-expected: "linux, darwin or windows"}
                          arch: {enum: [amd64, arm64], x-expected: amd64 or arm64}
                          uri: {type: string}
                          sha256: *sha256
