apiVersion: v1
kind: ServiceAccount
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
