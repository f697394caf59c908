{{/* Takes the root, a suffix for the name, and the labels by which the object is to be found. */}}
{{- define "pilotlight.monitoringMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "pilotlight.name" $root }}{{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{- merge (include "pilotlight.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* PromQL matchers for this release's series. The Prometheus Operator names a job after its Service. */}}
{{- define "pilotlight.series" -}}
namespace='{{ .Release.Namespace }}', job='{{ include "pilotlight.name" . }}-internal'
{{- end }}
