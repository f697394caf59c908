{{- if .Values.route.enabled }}
{{- if (include "pilotlight.publicUrl" . | urlParse).path }}
{{- fail "publicUrl: a Route passes its path on, and the server's 404 would end every boot" }}
{{- end }}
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
