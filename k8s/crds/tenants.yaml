apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.rescheduler.io
spec:
  group: rescheduler.io
  scope: Cluster
  names: {kind: Tenant, plural: tenants, singular: tenant}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Namespaces, type: integer, jsonPath: .status.namespaceCount}
        - {name: Share, type: number, jsonPath: .spec.share}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Holds, type: number, jsonPath: .status.dominantShare}
        - {name: Entitled, type: number, jsonPath: .status.entitlement}
        - {name: Misplaced, type: integer, jsonPath: .status.misplacedPods}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Namespaces that share an entitlement, weights, a move budget and a node pool.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - message: give namespaces or a namespaceSelector
                  rule: has(self.namespaces) || has(self.namespaceSelector)
              properties:
                namespaces:
                  type: array
                  items: {type: string, maxLength: 63}
                namespaceSelector: &selector
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            items: {type: string}
                share:
                  description: Its entitlement, and its turns at moving, against other tenants'.
                  type: number
                  minimum: 0.001
                  maximum: 100000
                  default: 1
                priority:
                  description: Among tenants whose turn it is, the higher goes first.
                  type: integer
                  default: 0
                weights:
                  description: Its own weights. A criterion that is left out keeps the config's.
                  type: object
                  x-kubernetes-validations:
                    - message: the ten weights must not all be 0
                      rule: >-
                        [self.?cpu, self.?memory, self.?qos, self.?priority, self.?fairness,
                        self.?storage, self.?quota, self.?rbac, self.?networkPolicy,
                        self.?isolation].exists(w, w.orValue(1.0) > 0.0)
                  properties:
                    cpu: &weight {type: number, minimum: 0, maximum: 100000}
                    memory: *weight
                    qos: *weight
                    priority: *weight
                    fairness: *weight
                    storage: *weight
                    quota: *weight
                    rbac: *weight
                    networkPolicy: *weight
                    isolation: *weight
                budget:
                  description: Limits on moves of its pods, on top of the config's.
                  type: object
                  properties:
                    concurrent: {type: integer, minimum: 0}
                    perHour: {type: integer, minimum: 0}
                nodePool: *selector
                mode:
                  description: The more cautious of this and the config's mode applies.
                  type: string
                  enum: [auto, approve, observe]
                  default: auto
                steerNewPods:
                  description: Send each new pod to its best node as it is created.
                  type: boolean
            status:
              type: object
              properties:
                namespaceCount: {type: integer}
                namespaces:
                  type: array
                  items: {type: string}
                dominantShare: {type: number}
                entitlement: {type: number}
                misplacedPods: {type: integer}
                weights: &figures
                  type: object
                  additionalProperties: {type: number}
                decisions:
                  description: The latest decisions, each with its decision matrix.
                  type: array
                  maxItems: 5
                  items:
                    type: object
                    properties:
                      pod: {type: string}
                      from: {type: string}
                      to: {type: string}
                      gain: {type: number}
                      reason: {type: string}
                      matrix:
                        type: array
                        maxItems: 4
                        items:
                          type: object
                          properties:
                            node: {type: string}
                            criteria: *figures
                            closeness: {type: number}
                            trafficScore: {type: integer}
                            score: {type: number}
                            gain: {type: number}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
