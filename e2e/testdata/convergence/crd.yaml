apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.convergence.example.com}
spec:
  group: convergence.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [zone]
              properties:
                zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: a Widget stays in its zone}]}
                size: {type: integer, default: 1}
                sync: {type: object, properties: {heal: {type: boolean}, intervalSeconds: {type: integer}}}
                source:
                  type: object
                  oneOf: [{required: [git]}, {required: [bucket]}]
                  properties:
                    git: {type: object, required: [url], properties: {url: {type: string}, branch: {type: string, default: main}}}
                    bucket: {type: object, properties: {name: {type: string}}}
                routes:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, zone]
                  items: {type: object, required: [name], properties: {name: {type: string}, zone: {type: string, default: east}, weight: {type: integer, default: 1}}}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                rules: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
