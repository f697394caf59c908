{{- if .Values.admin.rbacLogin }}
{{- $name := include "pilotlight.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s:auth-delegator" (include "pilotlight.clusterName" .) | quote }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:auth-delegator' }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
{{- end }}
