{{/* The selector of the teams' namespaces. Empty if the server keeps to its own. */}}
{{- define "pilotlight.namespaceSelector" -}}
{{- $values := .Values.ignitionPools | default dict -}}
{{- $given := list $values.namespaceSelector (get .Values.flags "namespace-selector") | compact -}}
{{- if gt (len $given) 1 -}}
{{ fail "ignitionPools.namespaceSelector: cannot go with flags.namespace-selector" }}
{{- else if $given -}}
{{ first $given }}
{{- else if $values.namespaces -}}
kubernetes.io/metadata.name in ({{ join "," $values.namespaces }})
{{- else if $values.bindClusterWide -}}
{{ fail "ignitionPools.bindClusterWide: needs ignitionPools.namespaceSelector" }}
{{- end -}}
{{- end }}

{{/*
Not empty if the server gets the rights to IgnitionPools. They are not granted by default, because
an installer can grant only rights that they hold, and a namespace's admin does not hold these.
*/}}
{{- define "pilotlight.servesIgnitionPools" -}}
{{ if or (.Values.ignitionPools).enabled (include "pilotlight.namespaceSelector" .) }}true{{ end }}
{{- end }}

{{/* The Secrets that the server or its render pods are given, joined by commas. */}}
{{- define "pilotlight.ownSecrets" -}}
{{- $template := tpl (toYaml .Values.renderPods.template) . | fromYaml -}}
{{- $machines := .Values.machines | default dict -}}
{{- $names := get .Values.flags "own-secrets" | toString | splitList "," -}}
{{- $names = concat $names (.Values.image.pullSecrets | default list) -}}
{{- $names = append $names .Values.admin.existingSecret -}}
{{- with include "pilotlight.tlsSecret" . -}}
{{- $names = concat $names (list . (include "pilotlight.ca" $ | fromYaml).secret) -}}
{{- end -}}
{{- if or $machines.csv $machines.yaml -}}
{{- $names = printf "%s-machines" (include "pilotlight.name" .) | append $names -}}
{{- end -}}
{{- if .Values.renderPods.enabled -}}
{{- $names = concat $names (list "bootstrap-kubeconfig" "pull-secret") -}}
{{- end -}}
{{- range concat (.Values.env | default list) ($template.env | default list) -}}
{{- $names = ((.valueFrom).secretKeyRef).name | append $names -}}
{{- end -}}
{{- range $template.volumes -}}
{{- $names = (.secret).secretName | append $names -}}
{{- range (.projected).sources -}}
{{- $names = (.secret).name | append $names -}}
{{- end -}}
{{- end -}}
{{ compact $names | uniq | sortAlpha | join "," }}
{{- end }}
