apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: moves.rescheduler.io
spec:
  group: rescheduler.io
  scope: Namespaced
  names: {kind: Move, plural: moves, singular: move}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Workload, type: string, jsonPath: .spec.workload}
        - {name: From, type: string, jsonPath: .spec.from}
        - {name: To, type: string, jsonPath: .spec.to}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Gain, type: number, jsonPath: .spec.gain}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Pod, type: string, jsonPath: .spec.pod, priority: 1}
        - {name: Method, type: string, jsonPath: .spec.method, priority: 1}
        - {name: Trigger, type: string, jsonPath: .spec.trigger, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: One pod's move to another node. It is written before anything is touched.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [pod, podUID, owner, workload, from, to]
              x-kubernetes-validations:
                - message: only approved may be changed
                  rule: >-
                    self.pod == oldSelf.pod && self.podUID == oldSelf.podUID &&
                    self.owner == oldSelf.owner && self.workload == oldSelf.workload &&
                    self.from == oldSelf.from && self.to == oldSelf.to &&
                    self.method == oldSelf.method && self.steering == oldSelf.steering &&
                    self.tenant == oldSelf.tenant && self.grouped == oldSelf.grouped &&
                    self.tier == oldSelf.tier && self.trigger == oldSelf.trigger &&
                    self.roomFor == oldSelf.roomFor
              properties:
                pod: {type: string, minLength: 1, maxLength: 253}
                podUID: {type: string, maxLength: 64}
                owner:
                  description: The controller that creates the replacement.
                  type: object
                  required: [kind, name, uid]
                  properties:
                    kind: {type: string, maxLength: 64}
                    name: {type: string, maxLength: 253}
                    uid: {type: string, maxLength: 64}
                workload: {type: string, maxLength: 320, description: As in Deployment/web.}
                from: {type: string, maxLength: 253}
                to: {type: string, maxLength: 253}
                method:
                  description: With surge the replacement starts first. Otherwise the pod goes first.
                  type: string
                  enum: [surge, evict, member]
                  default: evict
                steering: {type: string, enum: [nominated, required, preferred], default: nominated}
                tenant: {type: string, maxLength: 320, default: ""}
                gain: {type: number, description: The fall in the cluster cost.}
                reason: {type: string, maxLength: 1024}
                approved:
                  description: Set this to let a proposal run. It is checked again first.
                  type: boolean
                  default: false
                grouped:
                  description: It pays off only together with other moves.
                  type: boolean
                  default: false
                tier:
                  description: The highest tier of the cost in which it, or its group, gains.
                  type: string
                  enum: [must, preference, weighed]
                  default: weighed
                trigger:
                  description: What calls for it besides the cost, if anything.
                  type: string
                  enum: ["", drain, drain-assist, make-room, restarts, node-pressure, max-pod-age, request]
                  default: ""
                roomFor:
                  description: The UID of the pod that it makes room for.
                  type: string
                  maxLength: 64
                  default: ""
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum:
                    - Proposed
                    - Pending
                    - Steering
                    - Replacing
                    - Landing
                    - Evicting
                    - RollingBack
                    - Succeeded
                    - Missed
                    - Failed
                    - Cancelled
                    - Interrupted
                    - Expired
                message: {type: string}
                startedAt: {type: string, format: date-time}
                finishedAt: {type: string, format: date-time}
                replicas: {type: integer, description: The workload's size at the start.}
                revision: {type: string, description: The workload's revision at the start.}
                siblings:
                  description: The shortened UIDs of the owner's pods at the start.
                  type: array
                  items: {type: string}
                replacement: {type: string}
                replacementUID: {type: string}
                landedOn: {type: string}
                outcome:
                  description: The phase that a rollback ends in.
                  type: string
                  enum: [Missed, Failed, Cancelled, Interrupted]
                disrupted: {type: boolean, description: Whether the pod was let go.}
                misses: {type: integer, description: The workload's misses in a row.}
                blame:
                  description: What a miss is put down to, and so what is avoided for a while.
                  type: string
                  enum: [node, workload, namespace]
                traffic:
                  description: Bytes per second of the workload's traffic that leave a node.
                  type: object
                  properties:
                    before: {type: number}
                    predictedGain: {type: number}
                    measuredGain: {type: number, description: Set once traffic.window has passed.}
                    predictedZoneGain: {type: number, description: Of the bytes that leave a zone.}
                    measuredZoneGain: {type: number}
                    originZone: {type: string}
