{{- if (.Values.networkBoot).enabled }}
{{- $service := .Values.networkBoot.service }}
# Network boot has a Service of its own, so that it can be kept to the provisioning network.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pilotlight.name" . }}-boot
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  # A window belongs to the address that took it, so the server must see the machine's own.
  externalTrafficPolicy: Local
  {{- end }}
  {{- if and $service.loadBalancerSourceRanges (eq $service.type "LoadBalancer") }}
  loadBalancerSourceRanges: {{- toYaml $service.loadBalancerSourceRanges | nindent 4 }}
  {{- end }}
  selector: {{- include "pilotlight.serverLabels" . | nindent 4 }}
  ports:
    - name: boot
      appProtocol: http
      port: {{ $service.port }}
      targetPort: boot
      {{- if and $service.nodePort (ne $service.type "ClusterIP") }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
{{- end }}
