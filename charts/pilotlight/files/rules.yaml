# The server's rights, in groups. The tests run the server with these and no others.

# Pools, tokens and payloads. RBAC cannot select Secrets by label, so give the server a namespace
# that holds nothing it should not read.
store:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # One Lease elects the replica that renders. Each replica has another, by which its peers find it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  # Optional: without it, no Events are recorded.
  - apiGroups: ['']
    resources: [events]
    verbs: [create]

# The pod renderer. Without these, token Secrets that name a release fail, and the others are served.
pods:
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [list, watch]
  # Optional: the feature gates of a HostedControlPlane, and its condition for the release.
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedcontrolplanes]
    verbs: [get, list, watch]
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedcontrolplanes/status]
    verbs: [patch]

# The IgnitionPools of the server's own namespace. Without these, none are read.
ignitionPools:
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools]
    verbs: [get, list, watch]
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch]

# What --namespace-selector needs in the whole cluster.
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

# What it needs in each selected namespace: includes, user-data Secrets and Events.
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
