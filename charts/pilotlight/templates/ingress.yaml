{{- if .Values.ingress.enabled }}
{{- $host := include "pilotlight.publicHost" . }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "pilotlight.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with include "pilotlight.tlsSecret" . }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "pilotlight.name" . }}, port: { name: https } }
{{- end }}
