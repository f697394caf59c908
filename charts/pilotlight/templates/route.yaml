{{- if .Values.route.enabled }}
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  {{- include "pilotlight.metadata" . | nindent 2 }}
  {{- with .Values.route.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  host: {{ include "pilotlight.publicHost" . | quote }}
  to: { kind: Service, name: {{ include "pilotlight.name" . }} }
  port: { targetPort: https }
  tls: { termination: passthrough, insecureEdgeTerminationPolicy: None }
{{- end }}
