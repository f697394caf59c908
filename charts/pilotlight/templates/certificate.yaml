{{- if .Values.tls.certManager.enabled }}
{{- $host := include "pilotlight.publicHost" . }}
{{- $isAddress := regexMatch "^[0-9.]+$|:" $host }}
{{- $names := $isAddress | ternary list (list $host) }}
{{- if .Values.tls.certManager.serviceNames }}
{{- $names = include "pilotlight.serviceNames" . | splitList "," | concat $names | uniq }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "pilotlight.tlsSecret" . }}
  issuerRef: {{- toYaml .Values.tls.certManager.issuerRef | nindent 4 }}
  privateKey: { algorithm: ECDSA, size: 256 }
  usages: [digital signature, server auth]
  dnsNames: {{ toJson $names }}
  {{- if $isAddress }}
  ipAddresses: [{{ quote $host }}]
  {{- end }}
{{- end }}
