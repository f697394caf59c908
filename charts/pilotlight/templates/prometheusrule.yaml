{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $ours := include "pilotlight.series" $ }}
{{- $refused := printf "ign_server_requests_total{%s, outcome='refused'}" $ours }}
{{- /* Prometheus fills these in. */}}
{{- $pool := "{{ $labels.pool }}" }}
{{- $pod := "{{ $labels.pod }}" }}
{{- $reason := "{{ $labels.reason }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "pilotlight.monitoringMetadata" (list $ "" .labels) | nindent 2 }}
spec:
  groups:
    - name: pilotlight
      rules:
        - alert: PilotlightNodesWaiting
          expr: |
            max by (namespace, job, pool) (ign_server_longest_wait_seconds{ {{- $ours -}} })
              > {{ int .waitSeconds }}
          labels: { severity: critical }
          annotations:
            summary: A node of pool {{ $pool }} has waited over {{ int .waitSeconds }} s for its config.
            runbook_url: {{ print .runbookUrl "#pilotlightnodeswaiting" | quote }}

        - alert: PilotlightNodesOverdue
          expr: |
            max by (namespace, job, pool) (ign_server_nodes_overdue{ {{- $ours -}} }) > 0
          for: 2m
          labels: { severity: warning }
          annotations:
            summary: A node of pool {{ $pool }} fetched its config and has not checked in.
            runbook_url: {{ print .runbookUrl "#pilotlightnodesoverdue" | quote }}

        - alert: PilotlightPoolFailed
          expr: |
            max by (namespace, job, pool) (ign_server_pool_state{ {{- $ours }}, state='failed'}) == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Pool {{ $pool }} has no payload, so its nodes cannot boot.
            runbook_url: {{ print .runbookUrl "#pilotlightpoolfailed" | quote }}

        - alert: PilotlightPoolStale
          expr: |
            max by (namespace, job, pool) (ign_server_pool_state{ {{- $ours }}, state='stale'}) == 1
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Pool {{ $pool }} serves an older payload than its inputs ask for.
            runbook_url: {{ print .runbookUrl "#pilotlightpoolstale" | quote }}

        - alert: PilotlightWatchLost
          expr: |
            min by (namespace, job, pod) (ign_server_watch_connected{ {{- $ours -}} }) == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Replica {{ $pod }} does not see changes to pools and tokens.
            runbook_url: {{ print .runbookUrl "#pilotlightwatchlost" | quote }}

        - alert: PilotlightCertificateExpiring
          expr: |
            min by (namespace, job) (ign_server_certificate_expiry_timestamp_seconds{ {{- $ours -}} })
              - time() < {{ int .certificateDays }} * 86400
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The serving certificate has less than {{ int .certificateDays }} days left.
            runbook_url: {{ print .runbookUrl "#pilotlightcertificateexpiring" | quote }}

        # A series begins with its first refusals, which `increase` would miss. So one that is new
        # on a replica that is not counts in full.
        - alert: PilotlightRefusalsRising
          expr: |
            sum by (namespace, job, reason) (
              (
                ({{ $refused }} unless {{ $refused }} offset 10m)
                and on (instance) ign_server_leader{ {{- $ours -}} } offset 10m
              )
              or increase({{ $refused }}[10m])
              or increase(ign_server_tls_handshake_failures_total{ {{- $ours }}, reason='tls-certificate-rejected'}[10m])
            ) >= {{ int .refusals }}
          labels: { severity: warning }
          annotations:
            summary: At least {{ int .refusals }} requests in 10 minutes ended in {{ $reason }}.
            runbook_url: {{ print .runbookUrl "#pilotlightrefusalsrising" | quote }}
{{- end }}
{{- end }}
