{{- /*
The server owns every other key, `token` above all, so no upgrade or rollback touches them.
`stringData` would not do: server-side apply cannot tell who owns the keys that it becomes.
*/}}
{{- range $name, $pool := .Values.pools }}
{{- if not (or $pool.config $pool.release) }}
{{- /* An upgrade to an empty `data` could take the server's keys with it. */}}
{{- fail (printf "pools.%s: needs a config or a release that is not empty" $name) }}
{{- end }}
{{- if and $pool.release (not $.Values.renderPods.enabled) }}
{{- fail (printf "pools.%s.release: needs renderPods.enabled" $name) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "pilotlight.labels" $ | nindent 4 }}
  annotations: {{- merge (dict "hypershift.openshift.io/ignition-config" "true") ($pool.annotations | default dict) | toYaml | nindent 4 }}
data:
  {{- with $pool.config }}
  config: {{ kindIs "string" . | ternary . (toPrettyJson .) | b64enc | quote }}
  {{- end }}
  {{- with $pool.release }}
  release: {{ b64enc . | quote }}
  {{- end }}
  {{- range $file, $text := $pool.templates }}
  {{ quote $file }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
