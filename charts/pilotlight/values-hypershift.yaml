# Stands in for the ignition-server of a hosted control plane. See docs/hypershift.md.

# The name that HyperShift's certificate covers. Nodes get their URL from the NodePool controller.
publicUrl: https://ignition-server.{{ .Release.Namespace }}.svc

tls:
  existingSecret: ignition-server
  ca: { secret: root-ca }

flags:
  unknown-token: retry
  # Many control planes share one API server, so idle replicas make few requests.
  lease-duration: 60s
  watch-timeout: 2m

monitoring:
  hyperShiftPodMonitor: { enabled: true }

podLabels:
  # HyperShift's Service selects this, and so does its PodMonitor from 4.20 on.
  app: ignition-server
  # Its network policy keeps pods without this from the Kubernetes API.
  hypershift.openshift.io/need-management-kas-access: 'true'

priorityClassName: &priority hypershift-control-plane
tolerations: &tolerations
  - { key: hypershift.openshift.io/control-plane, value: 'true', effect: NoSchedule }
  - { key: hypershift.openshift.io/cluster, value: '{{ .Release.Namespace }}', effect: NoSchedule }

renderPods:
  hostedControlPlane: true
  template:
    priorityClassName: *priority
    tolerations: *tolerations
