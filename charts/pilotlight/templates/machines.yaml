{{- /* This is a Secret, because a column may hold one. A change needs no restart. */}}
{{- $machines := .Values.machines | default dict }}
{{- if gt (len (compact (list $machines.csv $machines.yaml $machines.existingConfigMap))) 1 }}
{{- fail "machines: give only one of csv, yaml and existingConfigMap" }}
{{- end }}
{{- with or $machines.csv $machines.yaml }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "pilotlight.name" $ }}-machines
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "pilotlight.labels" $ | nindent 4 }}
data:
  {{ include "pilotlight.inventoryFile" $ }}: {{ b64enc . | quote }}
{{- end }}
