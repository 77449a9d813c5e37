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
        - {name: Proposed, type: integer, jsonPath: .status.proposedMoves}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Steers, type: boolean, jsonPath: .spec.steerNewPods, priority: 1}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Valid")].message'
          priority: 1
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
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - message: In and NotIn need values, and Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) ==
                              (has(self.values) && size(self.values) > 0)
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            items: {type: string}
                share:
                  description: Its entitlement, and its turns at moving, against other tenants'.
                  type: number
                  # Against a whole number the API server rounds `minimum` down, and would admit 0.
                  x-kubernetes-validations:
                    - {message: must be at least 0.001, rule: self >= 0.001}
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
                  default: false
            status:
              type: object
              properties:
                namespaceCount: {type: integer}
                namespaces:
                  type: array
                  items: {type: string}
                dominantShare:
                  description: The larger of its shares of the cluster's CPU and memory.
                  type: number
                entitlement:
                  description: Its share over that of all tenants that run pods.
                  type: number
                misplacedPods:
                  description: Pods that would be worth moving and have no Move yet.
                  type: integer
                proposedMoves: {type: integer, description: Moves that await approval.}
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
