{{- /* These ports have their own Service, so that publishing the nodes' Service does not expose them. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pilotlight.name" . }}-internal
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "pilotlight.labels" . | nindent 4 }}
    app.kubernetes.io/component: internal
spec:
  selector: {{- include "pilotlight.serverLabels" . | nindent 4 }}
  ports:
    - { name: admin, appProtocol: https, port: 9091, targetPort: admin }
    - { name: metrics, appProtocol: http, port: 8080, targetPort: metrics }
