{{/* The name is cut short so that it is a valid Service name even with a suffix. */}}
{{- define "pilotlight.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | replace "." "-" | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{/* Begins the name of each object outside the release's namespace. */}}
{{- define "pilotlight.clusterName" -}}
{{ .Release.Namespace }}:{{ include "pilotlight.name" . }}
{{- end }}

{{- define "pilotlight.releaseLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selects the replicas, and neither render pods nor the test's. */}}
{{- define "pilotlight.serverLabels" -}}
{{ include "pilotlight.releaseLabels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "pilotlight.labels" -}}
{{ include "pilotlight.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object that is named after the release. */}}
{{- define "pilotlight.metadata" -}}
name: {{ include "pilotlight.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "pilotlight.labels" . | nindent 2 }}
{{- end }}

{{/* Prints a string or a number. `toString` would print a long number with an exponent. */}}
{{- define "pilotlight.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* The Service's DNS names, joined by commas. */}}
{{- define "pilotlight.serviceNames" -}}
{{- $name := include "pilotlight.name" . -}}
{{- $qualified := printf "%s.%s" $name .Release.Namespace -}}
{{ $name }},{{ $qualified }},{{ $qualified }}.svc,{{ $qualified }}.svc.cluster.local
{{- end }}

{{- define "pilotlight.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ tpl .Values.publicUrl . | trimSuffix "/" }}
{{- else if or .Values.ingress.enabled .Values.route.enabled -}}
{{ fail "publicUrl: an Ingress or a Route takes its host from it, so it must be set" }}
{{- else -}}
https://{{ include "pilotlight.name" . }}.{{ .Release.Namespace }}.svc
{{- if ne (int .Values.service.port) 443 }}:{{ .Values.service.port }}{{ end }}
{{- end -}}
{{- end }}

{{- define "pilotlight.publicHost" -}}
{{ (include "pilotlight.publicUrl" . | urlParse).hostname }}
{{- end }}

{{/* The Secret of the serving certificate. Empty if the server makes its own. */}}
{{- define "pilotlight.tlsSecret" -}}
{{- if and .Values.tls.existingSecret .Values.tls.certManager.enabled -}}
{{ fail "tls.existingSecret: cannot go with tls.certManager" }}
{{- else if .Values.tls.certManager.enabled -}}
{{ include "pilotlight.name" . }}-tls
{{- else -}}
{{ .Values.tls.existingSecret }}
{{- end -}}
{{- end }}

{{/* Where the CA in user data is, as YAML with `secret` and `key`. Empty if there is none. */}}
{{- define "pilotlight.ca" -}}
{{- $tlsSecret := include "pilotlight.tlsSecret" . -}}
{{- if not $tlsSecret -}}
{ secret: pilotlight-ca, key: ca.crt }
{{- else if .Values.tls.ca.key -}}
{{ dict "secret" (.Values.tls.ca.secret | default $tlsSecret) "key" .Values.tls.ca.key | toYaml }}
{{- end -}}
{{- end }}

{{/* What the server's pods and the test's have in common. */}}
{{- define "pilotlight.podSettings" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- tpl (toYaml .) $ | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "pilotlight.containerSettings" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | include "pilotlight.text" -}}
image: {{ printf "%s:%s" .Values.image.repository $tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The name of the inventory's file, which gives its format. Empty if there is no inventory. */}}
{{- define "pilotlight.inventoryFile" -}}
{{- with .Values.machines }}
{{- if .existingConfigMap }}{{ .key | default "machines.csv" }}
{{- else if .yaml }}machines.yaml
{{- else if .csv }}machines.csv
{{- end }}
{{- end }}
{{- end }}
