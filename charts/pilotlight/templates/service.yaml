{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "pilotlight.metadata" . | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  selector: {{- include "pilotlight.serverLabels" . | nindent 4 }}
  ports:
    - name: https
      appProtocol: https
      port: {{ $service.port }}
      targetPort: https
      {{- if and $service.nodePort (ne $service.type "ClusterIP") }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
