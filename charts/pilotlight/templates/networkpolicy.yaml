{{- if and .Values.renderPods.enabled .Values.renderPods.networkPolicy }}
# A render pod gives its payload, credentials included, to whoever connects.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: pilotlight
      app.kubernetes.io/component: render
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "pilotlight.serverLabels" . | nindent 14 }}
      ports:
        - { protocol: TCP, port: 8443 }
{{- end }}
