# The rules for IgnitionPools, by where they apply. The tests run the server with these and no others.

# These are added to the server's Role, which already covers Secrets and Events.
ownNamespace:
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools]
    verbs: [get, list, watch]
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]

# With a namespace selector, these apply in the whole cluster. They cover no Secret or ConfigMap.
cluster:
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools]
    verbs: [get, list, watch]
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools/status]
    verbs: [patch]

# These are bound in each selected namespace, for includes, user-data Secrets and Events.
team:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
