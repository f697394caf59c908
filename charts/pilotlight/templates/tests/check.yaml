{{- $name := include "pilotlight.name" . }}
{{- $pools := keys .Values.pools | sortAlpha }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "pilotlight.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 240
  automountServiceAccountToken: false
  # The check finds the Service by these variables, and reads no settings that they could disturb.
  enableServiceLinks: true
  {{- include "pilotlight.podSettings" . | nindent 2 }}
  containers:
    - name: check
      {{- include "pilotlight.containerSettings" . | nindent 6 }}
      command:
        - node
        - --input-type=module
        - --eval
        - | {{- .Files.Get "files/check.js" | nindent 10 }}
      args: {{ concat (list $name (include "pilotlight.publicHost" .)) $pools | toJson }}
      volumeMounts:
        - { name: check, mountPath: /check, readOnly: true }
  volumes:
    - name: check
      projected:
        sources:
          {{- with include "pilotlight.ca" . | fromYaml }}
          - secret:
              name: {{ quote .secret }}
              items: [{ key: {{ quote .key }}, path: ca.crt }]
          {{- end }}
          {{- range $pools }}
          - secret:
              name: {{ quote . }}
              items: [{ key: token, path: tokens/{{ . }} }]
          {{- end }}
