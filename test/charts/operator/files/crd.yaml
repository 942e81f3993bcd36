apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.GROUP
spec:
  group: GROUP
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              secretRef: {type: object, properties: {name: {type: string}}}
              widgetRef: {type: object, properties: {name: {type: string}}}
              blockedBecause: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
