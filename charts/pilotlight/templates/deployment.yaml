{{- $name := include "pilotlight.name" . }}
{{- $host := .Values.ipv6 | ternary "[::]" "0.0.0.0" }}
{{- $tlsSecret := include "pilotlight.tlsSecret" . }}
{{- $ca := include "pilotlight.ca" . | fromYaml }}
{{- $renderSettings := include (print .Template.BasePath "/configmap.yaml") . | fromYaml | dig "data" dict }}
{{- $inventory := include "pilotlight.inventoryFile" . }}
{{- $boot := .Values.networkBoot | default dict }}
{{- $hasFiles := or $inventory $tlsSecret .Values.admin.existingSecret $renderSettings }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "pilotlight.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "pilotlight.serverLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The pod template is read once, at start.
        checksum/render-settings: {{ toYaml $renderSettings | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # Service link variables would begin with PILOTLIGHT_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.timeoutSeconds 5 }}
      {{- include "pilotlight.podSettings" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: {{ .Values.spread }}
          labelSelector:
            matchLabels: {{- include "pilotlight.serverLabels" . | nindent 14 }}
          # Replicas that an upgrade is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: pilotlight
          {{- include "pilotlight.containerSettings" . | nindent 10 }}
          args:
            - serve
            - --addr={{ $host }}:9090
            - --admin-addr={{ $host }}:9091
            - --metrics-addr={{ $host }}:8080
            - {{ printf "--public-url=%s" (include "pilotlight.publicUrl" .) | quote }}
            - --shutdown-delay={{ int .Values.shutdown.delaySeconds }}s
            - --shutdown-timeout={{ int .Values.shutdown.timeoutSeconds }}s
            {{- if $tlsSecret }}
            - --cert-file=/etc/pilotlight/tls.crt
            - --key-file=/etc/pilotlight/tls.key
            {{- if $ca }}
            - --ca-file=/etc/pilotlight/ca.crt
            {{- end }}
            {{- else }}
            {{- $hosts := list (include "pilotlight.serviceNames" .) (get .Values.flags "cert-hosts") }}
            - {{ compact $hosts | join "," | printf "--cert-hosts=%s" | quote }}
            {{- end }}
            {{- if .Values.admin.rbacLogin }}
            - --rbac-login
            {{- end }}
            {{- with include "pilotlight.namespaceSelector" . }}
            - {{ printf "--namespace-selector=%s" . | quote }}
            {{- end }}
            {{- if or (include "pilotlight.servesIgnitionPools" .) (get .Values.flags "own-secrets") }}
            {{- with include "pilotlight.ownSecrets" . }}
            - {{ printf "--own-secrets=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- with $inventory }}
            - --machines=/etc/pilotlight/machines/{{ . }}
            {{- end }}
            {{- if $boot.enabled }}
            - --boot-addr={{ $host }}:9092
            {{- with $boot.url }}
            - {{ printf "--boot-url=%s" (tpl . $) | quote }}
            {{- end }}
            {{- end }}
            {{- range $file, $_ := $renderSettings }}
            - --{{ trimSuffix ".yaml" $file }}=/etc/pilotlight/{{ $file }}
            {{- end }}
            {{- range $flag, $value := omit .Values.flags "cert-hosts" "namespace-selector" "own-secrets" }}
            {{- if not (kindIs "bool" $value) }}
            - {{ printf "--%s=%s" $flag (include "pilotlight.text" $value) | quote }}
            {{- else if $value }}
            - --{{ $flag }}
            {{- end }}
            {{- end }}
          # Commands that are run with `kubectl exec` need these too.
          env:
            - name: MY_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            {{- if .Values.admin.existingSecret }}
            - name: PILOTLIGHT_ADMIN_TOKEN_FILE
              value: /etc/pilotlight/admin-token
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: https, containerPort: 9090 }
            - { name: admin, containerPort: 9091 }
            - { name: metrics, containerPort: 8080 }
            {{- if $boot.enabled }}
            - { name: boot, containerPort: 9092 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
          # A restart cuts downloads, so it takes a minute of failed probes.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
      {{- if $hasFiles }}
          volumeMounts:
            - { name: files, mountPath: /etc/pilotlight, readOnly: true }
      volumes:
        - name: files
          projected:
            sources:
              {{- if $tlsSecret }}
              - secret:
                  name: {{ quote $tlsSecret }}
                  items: [{ key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
              {{- with $ca }}
              - secret:
                  name: {{ quote .secret }}
                  items: [{ key: {{ quote .key }}, path: ca.crt }]
              {{- end }}
              {{- end }}
              {{- with .Values.admin.existingSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: token, path: admin-token }]
              {{- end }}
              {{- with $inventory }}
              - {{ $.Values.machines.existingConfigMap | empty | ternary "secret" "configMap" }}:
                  name: {{ $.Values.machines.existingConfigMap | default (printf "%s-machines" $name) | quote }}
                  items: [{ key: {{ quote . }}, path: {{ printf "machines/%s" . | quote }} }]
              {{- end }}
              {{- if $renderSettings }}
              - configMap: { name: {{ $name }} }
              {{- end }}
      {{- end }}
