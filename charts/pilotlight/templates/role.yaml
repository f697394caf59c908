{{- $groups := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $rules := $groups.store }}
{{- if .Values.renderPods.enabled }}
{{- range $groups.pods }}
{{- if or $.Values.renderPods.hostedControlPlane (not (has "hypershift.openshift.io" .apiGroups)) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- end }}
{{- if include "pilotlight.servesIgnitionPools" . }}
{{- $rules = concat $rules $groups.ignitionPools }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
