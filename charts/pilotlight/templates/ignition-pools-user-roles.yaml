{{- /*
Whoever may write an IgnitionPool can have any Secret of its namespace served to them. The built-in
roles `edit` and `admin` can read those Secrets already. Kubernetes passes the rules of `view` on to
`edit`, and those of `edit` to `admin`.
*/}}
{{- $wanted := dig "extendUserRoles" true (.Values.ignitionPools | default dict) }}
{{- if and $wanted (include "pilotlight.namespaceSelector" .) }}
{{- $read := list "get" "list" "watch" }}
{{- $write := list "create" "update" "patch" "delete" "deletecollection" }}
{{- range $role, $verbs := dict "view" $read "edit" (concat $read $write) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s" (include "pilotlight.clusterName" $) $role | quote }}
  labels:
    {{- include "pilotlight.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: 'true'
rules:
  - apiGroups: [pilotlight.dev]
    resources: [ignitionpools]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
