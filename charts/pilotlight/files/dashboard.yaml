# A Grafana dashboard. templates/dashboard.yaml turns it into JSON, gives it a title and each panel
# its data source, and replaces the upper-case placeholder in each query with one release's matchers.
schemaVersion: 39
tags: [pilotlight]
time: { from: now-3h, to: now }
refresh: 30s
graphTooltip: 1
templating:
  list:
    - { name: datasource, label: Data source, type: datasource, query: prometheus }
panels:
  - title: Pools ready
    type: stat
    gridPos: { x: 0, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        thresholds: { mode: absolute, steps: [{ color: text, value: null }] }
    targets:
      - refId: A
        expr: sum(max by (pool) (ign_server_pool_state{RELEASE, state='ready'}))
        instant: true

  - title: Pools failed
    type: stat
    gridPos: { x: 4, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        thresholds:
          { mode: absolute, steps: [{ color: text, value: null }, { color: red, value: 1 }] }
    targets:
      - refId: A
        expr: sum(max by (pool) (ign_server_pool_state{RELEASE, state='failed'}))
        instant: true

  - title: Pools stale
    type: stat
    gridPos: { x: 8, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        thresholds:
          { mode: absolute, steps: [{ color: text, value: null }, { color: orange, value: 1 }] }
    targets:
      - refId: A
        expr: sum(max by (pool) (ign_server_pool_state{RELEASE, state='stale'}))
        instant: true

  - title: Nodes waiting
    type: stat
    gridPos: { x: 12, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        thresholds:
          { mode: absolute, steps: [{ color: text, value: null }, { color: orange, value: 1 }] }
    targets:
      - refId: A
        expr: sum(ign_server_nodes_waiting{RELEASE})
        instant: true

  - title: Replicas without a watch
    type: stat
    gridPos: { x: 16, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        thresholds:
          { mode: absolute, steps: [{ color: text, value: null }, { color: red, value: 1 }] }
    targets:
      - refId: A
        expr: sum(1 - ign_server_watch_connected{RELEASE})
        instant: true

  - title: Certificate ends in
    type: stat
    gridPos: { x: 20, 'y': 0, w: 4, h: 4 }
    fieldConfig:
      defaults:
        unit: s
        thresholds: { mode: absolute, steps: [{ color: text, value: null }] }
    targets:
      - refId: A
        expr: min(ign_server_certificate_expiry_timestamp_seconds{RELEASE}) - time()
        instant: true

  - title: Requests by outcome
    type: timeseries
    gridPos: { x: 0, 'y': 4, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: reqps, min: 0 } }
    targets:
      - refId: A
        expr: sum by (outcome) (rate(ign_server_requests_total{RELEASE}[$__rate_interval]))
        legendFormat: '{{outcome}}'

  - title: Why nodes are not served
    type: timeseries
    gridPos: { x: 12, 'y': 4, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: reqps, min: 0 } }
    targets:
      - refId: A
        expr: sum by (reason) (rate(ign_server_requests_total{RELEASE, outcome!='served'}[$__rate_interval]))
        legendFormat: '{{reason}}'
      - refId: B
        expr: sum by (reason) (rate(ign_server_tls_handshake_failures_total{RELEASE}[$__rate_interval]))
        legendFormat: '{{reason}}'

  - title: Longest wait
    type: timeseries
    gridPos: { x: 0, 'y': 12, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: s, min: 0 } }
    targets:
      - refId: A
        expr: max by (pool) (ign_server_longest_wait_seconds{RELEASE}) > 0
        legendFormat: '{{pool}}'

  - title: Pools that are not ready
    type: timeseries
    gridPos: { x: 12, 'y': 12, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: none, min: 0 } }
    targets:
      - refId: A
        expr: max by (pool, state) (ign_server_pool_state{RELEASE, state!='ready'}) > 0
        legendFormat: '{{pool}}: {{state}}'

  - title: Failed renders
    type: timeseries
    gridPos: { x: 0, 'y': 20, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: none, min: 0 } }
    targets:
      - refId: A
        expr: sum by (code) (increase(ign_server_render_failures_total{RELEASE}[$__rate_interval])) > 0
        legendFormat: '{{code}}'

  - title: Render stages, 90th percentile
    type: timeseries
    gridPos: { x: 12, 'y': 20, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: s, min: 0 } }
    targets:
      - refId: A
        expr: histogram_quantile(0.9, sum by (le, renderer, stage) (rate(ign_server_render_stage_seconds_bucket{RELEASE}[$__rate_interval])))
        legendFormat: '{{renderer}}: {{stage}}'

  - title: Time to serve, 99th percentile
    type: timeseries
    gridPos: { x: 0, 'y': 28, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: s, min: 0 } }
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (le) (rate(ign_server_request_duration_seconds_bucket{RELEASE, outcome='served'}[$__rate_interval])))
        legendFormat: 'hold included'

  - title: Backlog
    type: timeseries
    gridPos: { x: 12, 'y': 28, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: none, min: 0 } }
    targets:
      - refId: A
        expr: sum(ign_server_held_requests{RELEASE})
        legendFormat: 'held requests'
      - refId: B
        expr: sum(ign_server_render_queue_depth{RELEASE})
        legendFormat: 'queued renders'

  - title: Memory
    type: timeseries
    gridPos: { x: 0, 'y': 36, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: bytes, min: 0 } }
    targets:
      - refId: A
        expr: sum by (pod) (process_resident_memory_bytes{RELEASE})
        legendFormat: '{{pod}}'
      - refId: B
        expr: sum by (pod) (ign_server_cache_bytes{RELEASE})
        legendFormat: '{{pod}}: payloads'

  - title: CPU cores
    type: timeseries
    gridPos: { x: 12, 'y': 36, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: none, min: 0 } }
    targets:
      - refId: A
        expr: sum by (pod) (rate(process_cpu_seconds_total{RELEASE}[$__rate_interval]))
        legendFormat: '{{pod}}'

  - title: Overdue nodes
    type: timeseries
    gridPos: { x: 0, 'y': 44, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: none, min: 0 } }
    targets:
      - refId: A
        expr: max by (pool) (ign_server_nodes_overdue{RELEASE})
        legendFormat: '{{pool}}'

  - title: Time from fetch to check-in
    type: timeseries
    gridPos: { x: 12, 'y': 44, w: 12, h: 8 }
    fieldConfig: { defaults: { unit: s, min: 0 } }
    targets:
      - refId: A
        expr: histogram_quantile(0.5, sum by (le) (rate(ign_server_check_in_seconds_bucket{RELEASE}[$__rate_interval])))
        legendFormat: 'median'
      - refId: B
        expr: histogram_quantile(0.9, sum by (le) (rate(ign_server_check_in_seconds_bucket{RELEASE}[$__rate_interval])))
        legendFormat: '90th percentile'
