{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "pilotlight.monitoringMetadata" (list $ "" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pilotlight.releaseLabels" $ | nindent 6 }}
      app.kubernetes.io/component: internal
  endpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
