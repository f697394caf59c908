{{- if include "pilotlight.namespaceSelector" . }}
{{- $values := .Values.ignitionPools | default dict }}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $prefix := include "pilotlight.clusterName" . }}
{{- $labels := include "pilotlight.labels" . }}
{{- $server := dict "kind" "ServiceAccount" "name" (include "pilotlight.name" .) "namespace" .Release.Namespace }}
{{- range $group := list "cluster" "team" }}
{{- $name := printf "%s:%s" $prefix $group }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- $labels | nindent 4 }}
rules: {{- get $rules $group | toYaml | nindent 2 }}
{{- /* An empty name stands for the whole cluster. */}}
{{- $everywhere := any (eq $group "cluster") $values.bindClusterWide }}
{{- range ternary (list "") $values.namespaces $everywhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" $everywhere }}
metadata:
  name: {{ quote $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }} }
subjects: [{{ toJson $server }}]
{{- end }}
{{- end }}
{{- end }}
