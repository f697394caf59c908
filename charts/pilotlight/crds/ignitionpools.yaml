# src/pools/ignition-pool/spec.ts states the same rules for `spec`, for the server and `validate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ignitionpools.pilotlight.dev
  labels:
    app.kubernetes.io/name: pilotlight
spec:
  group: pilotlight.dev
  scope: Namespaced
  names:
    kind: IgnitionPool
    listKind: IgnitionPoolList
    plural: ignitionpools
    singular: ignitionpool
    shortNames: [igp]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Serving
          type: string
          jsonPath: .status.conditions[?(@.type=="Serving")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Revision
          type: integer
          jsonPath: .status.revision
        - name: Candidate
          type: integer
          jsonPath: .status.candidate
          priority: 1
        - name: User-Data
          type: string
          jsonPath: .status.userDataSecret
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            An IgnitionPool is a group of nodes that boot with the same Ignition config. Pilotlight
            renders the config, serves it to nodes that hold the pool's token, and keeps a Secret
            with their user data current.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              description: What the pool's nodes boot with, and where their user data goes.
              x-kubernetes-validations:
                - rule: '!has(self.checkInWithin) || has(self.checkIn)'
                  message: checkInWithin needs checkIn
                - rule: "!has(self.publish) || self.publish != 'booted' || (has(self.checkIn) && self.checkIn)"
                  message: 'publish: booted needs checkIn: true'
              properties:
                include:
                  type: array
                  description: >-
                    ConfigMaps and Secrets in the pool's namespace. Each of their keys is a file, as
                    in a pool's folder: Butane, Ignition, a MachineConfig or a template. The pool is
                    rendered again when one of them changes.
                  maxItems: 32
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.configMap) != has(self.secret)
                        message: must name one configMap or one secret
                    properties:
                      configMap:
                        type: string
                        description: The name of a ConfigMap in the pool's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      secret:
                        type: string
                        description: >-
                          The name of a Secret in the pool's namespace. Pilotlight's own Secrets,
                          user-data Secrets among them, cannot be included.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                config:
                  type: string
                  description: >-
                    A Butane or Ignition config, or MachineConfigs, as text. It merges last, after
                    everything in `include`.
                userDataSecret:
                  type: string
                  description: >-
                    The name of a Secret that Pilotlight creates in the pool's namespace and keeps
                    current. It holds the user data that a node boots from, under the keys that
                    Cluster API, KubeVirt and OpenShift's Machine API read. A Secret that someone
                    else made is never overwritten.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                # CEL's durations have no unit for days. With "d" read as hours a duration is
                # days + rest, and with "d" read as nanoseconds it is the rest alone, so 24 times
                # the first less 23 times the second is its length.
                rotateEvery:
                  type: string
                  description: >-
                    How often the pool gets a new token, such as 24h or 7d. It is 1m or more, or 0s
                    for never. The default is the server's --rotate-every.
                  maxLength: 64
                  pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|[dhms]))+)$
                  x-kubernetes-validations:
                    - rule: >-
                        !self.matches('[1-9]') || (self.matches('^([0-9.]+(ms|[dhms]))+$') &&
                        24 * duration(self.replace('d', 'h')).getSeconds() -
                        23 * duration(self.replace('d', 'ns')).getSeconds() >= 60)
                      message: must be a duration of 1m or more, such as 24h, or 0s for never
                roles:
                  type: array
                  description: >-
                    The MachineConfig roles to use, such as [worker], when the pool's files hold
                    MachineConfigs of several roles.
                  minItems: 1
                  x-kubernetes-list-type: atomic
                  items:
                    type: string
                    minLength: 1
                checkIn:
                  type: boolean
                  description: >-
                    Adds a unit with which each node tells the server, after its first boot, that it
                    came up. The default is false.
                checkInWithin:
                  type: string
                  description: >-
                    How long after its fetch a node that has not checked in is overdue, from 1s to
                    24h. The default is 20m. It needs `checkIn`.
                  maxLength: 64
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|[dhms]))+$
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^([0-9.]+(ms|[dhms]))+$') &&
                        [24 * duration(self.replace('d', 'h')).getSeconds() -
                        23 * duration(self.replace('d', 'ns')).getSeconds()]
                        .all(seconds, seconds >= 1 && seconds <= 86400)
                      message: must be a duration between 1s and 24h, such as 20m
                publish:
                  type: string
                  description: >-
                    When a new revision reaches the nodes. With `auto`, the default, it does at
                    once. With `manual` it waits for `pilotlight pool promote`. With `booted` it
                    waits until every canary has checked in from it, which needs `checkIn: true`.
                  enum: [auto, manual, booted]
            status:
              type: object
              description: What the server last observed. Only the server writes it.
              # `helm --wait` and Flux take an object that has no status at all to be ready.
              default: { observedGeneration: 0 }
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                  description: >-
                    The metadata.generation that this status describes, or 0 until a server has seen
                    the pool. An edit of an included object does not change the generation, so see
                    `includes` for those.
                state:
                  type: string
                  description: >-
                    `ready` if the newest inputs are rendered, `warming` before the first payload,
                    `stale` while an earlier payload serves in place of the newest inputs, `failed`
                    if there is no payload and the last attempt to render one failed, and `missing`
                    once the namespace has left the server's selection.
                pool:
                  type: string
                  description: The pool's name in the `pilotlight` command, the API and metrics.
                revision:
                  type: integer
                  format: int64
                  description: The number of the revision that nodes get.
                candidate:
                  type: integer
                  format: int64
                  description: The number of a newer revision that waits to be promoted.
                pinned:
                  type: boolean
                  description: Whether a rollback holds the pool at `revision`.
                digest:
                  type: string
                  description: The digest of the payload that nodes get.
                tokenId:
                  type: string
                  description: The ID of the pool's current token. It is not a secret.
                userDataSecret:
                  type: string
                  description: The name of the user-data Secret that the server last wrote.
                warnings:
                  type: array
                  description: Findings about the pool's inputs that do not stop it from serving.
                  x-kubernetes-list-type: atomic
                  items:
                    type: string
                includes:
                  type: array
                  description: The versions of the included objects that the conditions describe.
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind:
                        type: string
                        description: ConfigMap or Secret.
                      name:
                        type: string
                        description: The object's name.
                      resourceVersion:
                        type: string
                        description: >-
                          The object's metadata.resourceVersion when it was read. It is absent if
                          the object is missing.
                conditions:
                  type: array
                  description: >-
                    `Ready` is true if the newest inputs are rendered and valid, and the user-data
                    Secret is current. `Serving` is true if nodes get a payload, which may be an
                    earlier one. `UserDataCurrent`, on a pool with `userDataSecret`, is true if that
                    Secret holds the current token, URL and CA.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        type: string
                        description: Ready, Serving or UserDataCurrent.
                      status:
                        type: string
                        description: Whether the condition holds.
                        enum: ['True', 'False', Unknown]
                      reason:
                        type: string
                        description: The cause of the status in one word, for programs.
                      message:
                        type: string
                        description: The cause of the status, for people.
                      observedGeneration:
                        type: integer
                        format: int64
                        description: The metadata.generation that the condition describes.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the status last changed.
