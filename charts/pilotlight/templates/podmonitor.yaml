{{- /*
On 4.14 to 4.19, HyperShift's PodMonitor also selects the label control-plane-component. The
replicas cannot carry it, because HyperShift's pods use it for anti-affinity. So this makes a copy
of that PodMonitor for the replicas. Where Helm cannot look it up, the copy is a plain one.
*/}}
{{- if (.Values.monitoring.hyperShiftPodMonitor).enabled }}
{{- $original := dict }}
{{- $apiVersion := "" }}
{{- range list "monitoring.rhobs/v1" "monitoring.coreos.com/v1" }}
{{- if and (not $original) ($.Capabilities.APIVersions.Has .) }}
{{- $apiVersion = . }}
{{- $original = lookup . "PodMonitor" $.Release.Namespace "ignition-server" }}
{{- end }}
{{- end }}
{{- $selected := dig "spec" "selector" "matchLabels" dict $original }}
{{- if and $apiVersion (or (not $original) (hasKey $selected "hypershift.openshift.io/control-plane-component")) }}
apiVersion: {{ $apiVersion }}
kind: PodMonitor
metadata: {{- include "pilotlight.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "pilotlight.serverLabels" . | nindent 6 }}
  podMetricsEndpoints: {{- dig "spec" "podMetricsEndpoints" (list (dict "port" "metrics")) $original | toYaml | nindent 4 }}
{{- end }}
{{- end }}
