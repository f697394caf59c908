# The rules of the server's Role, in groups. The tests run the server with these and no others.

# Pools, tokens and payloads. RBAC cannot select Secrets by label, so give the server a namespace
# that holds nothing it should not read.
store:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # One Lease elects the replica that renders. Each replica has another, by which its peers find it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, patch, delete]
  # Optional: without it, no Events are recorded.
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
