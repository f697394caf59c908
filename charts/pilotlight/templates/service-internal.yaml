{{- /* Apart from the nodes' Service, so that publishing that one publishes neither of these ports. */}}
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
