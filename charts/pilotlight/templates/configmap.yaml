{{- /* Each key is named after the flag that takes it. */}}
{{- with .Values.renderPods }}
{{- if and .enabled (or .template .featureGate) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "pilotlight.metadata" $ | nindent 2 }}
data:
  {{- with .template }}
  pod-template.yaml: | {{- tpl (toYaml .) $ | nindent 4 }}
  {{- end }}
  {{- with .featureGate }}
  feature-gate-manifest.yaml: |
    apiVersion: config.openshift.io/v1
    kind: FeatureGate
    metadata:
      name: cluster
    spec: {{- toYaml . | nindent 6 }}
  {{- end }}
{{- end }}
{{- end }}
