{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- $release := printf "%s/%s" $.Release.Namespace $.Release.Name }}
{{- /* Grafana may gather the dashboards of many releases in one folder. */}}
{{- $uid := printf "pilotlight-%s" (sha256sum $release | trunc 12) }}
{{- $dashboard := $.Files.Get "files/dashboard.yaml" | replace "RELEASE" (include "pilotlight.series" $) | fromYaml }}
{{- range $index, $panel := $dashboard.panels }}
{{- $_ := merge $panel (dict "id" (add1 $index) "datasource" (dict "type" "prometheus" "uid" "${datasource}")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "pilotlight.monitoringMetadata" (list $ "-dashboard" .labels) | nindent 2 }}
data:
  {{ $uid }}.json: {{ merge $dashboard (dict "uid" $uid "title" (print "Pilotlight " $release)) | toRawJson | quote }}
{{- end }}
{{- end }}
