# A value marked (tpl) may hold a template, such as {{ .Release.Namespace }}.

image:
  repository: pilotlight
  # Empty for the chart's appVersion. `TAG@sha256:…` pins a digest.
  tag: ''
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

replicas: 2

# Where nodes reach the server. Empty for the Service's name in the cluster. (tpl)
publicUrl: ''

# Pools as objects of the kind IgnitionPool, whose CRD you apply from crds/ with kubectl.
ignitionPools:
  # Serves those of the release's namespace. A selector or `namespaces` implies it.
  enabled: false
  # Also serves those of the namespaces with these labels, such as pilotlight.dev/pools=true.
  # It takes a cluster admin to install this, or `namespaces`.
  namespaceSelector: ''
  # Existing namespaces in which the server gets its rights to Secrets and ConfigMaps. Without a
  # selector, exactly these are served.
  namespaces: []
  # Grants those rights in every namespace of the cluster instead, selected or not.
  bindClusterWide: false
  # With a selector or `namespaces`: lets the built-in role `view` read IgnitionPools, and `edit`
  # and `admin` write them.
  extendUserRoles: true

# Each becomes a token Secret of that name. The server adds the token.
#   worker:
#     config: { ignition: { version: 3.2.0 } }  # as an object or as text
#     release: ''                               # a release image, for the pod renderer
#     templates: { 50-network.bu.tpl: '…' }     # for the pool's machines, as text
#     annotations: {}
pools: {}

# The inventory of machines. Give one of the first three: --set-file machines.csv=machines.csv
machines:
  csv: ''
  yaml: ''
  existingConfigMap: ''
  # The inventory's key in that ConfigMap. A name that ends in .yaml is read as YAML.
  key: machines.csv

# Serves iPXE scripts and user data to machines, over plain HTTP, on the Service NAME-boot.
networkBoot:
  enabled: false
  # Where machines reach it. Empty for the host that each machine asked. (tpl)
  url: ''
  service:
    type: LoadBalancer
    port: 80
    # Null lets Kubernetes choose.
    nodePort: null
    # The provisioning network, such as [192.0.2.0/24]. Empty lets in anyone.
    loadBalancerSourceRanges: []
    annotations: {}

# More flags of `pilotlight serve`, without their dashes: { log-level: debug, trust-proxy: true }
flags: {}

# More environment variables of the server, as in a container. The pod renderer reads HTTPS_PROXY,
# HTTP_PROXY, NO_PROXY and OPENSHIFT_IMG_OVERRIDES. Use `valueFrom` for a value with a password.
env: []

# With neither `existingSecret` nor `certManager`, the server makes a CA of its own.
tls:
  # A Secret with tls.crt and tls.key.
  existingSecret: ''
  certManager:
    enabled: false
    # For example { kind: ClusterIssuer, name: my-ca }.
    issuerRef: {}
    # Also ask for the Service's names, which a public issuer would refuse.
    serviceNames: true
  # With `existingSecret` or `certManager`: the CA that user data tells nodes to trust.
  ca:
    # Empty for the Secret of the certificate.
    secret: ''
    # Empty if nodes trust the issuer already.
    key: ca.crt

admin:
  # A Secret whose key `token` is the admin token. Empty to have the server mint one.
  existingSecret: ''
  # Also lets in Kubernetes identities. It needs a cluster-wide permission.
  rbacLogin: false

service:
  type: ClusterIP
  port: 443
  # Null lets Kubernetes choose.
  nodePort: null
  # `Local` keeps the nodes' addresses, with a type other than ClusterIP.
  externalTrafficPolicy: Cluster
  annotations: {}

# Both take their host from `publicUrl`.
ingress:
  enabled: false
  className: ''
  # The controller must pass TLS through, or else speak TLS to the server.
  annotations: {}
route:
  enabled: false
  annotations: {}

# The pod renderer, for pools that name a release.
renderPods:
  # Without it, the Role has no right to pods.
  enabled: true
  # Lets the server read the namespace's HostedControlPlane and set a condition on it.
  hostedControlPlane: false
  # Lets only the server reach render pods.
  networkPolicy: true
  # For --pod-template: labels, tolerations, nodeSelector, resources, env, volumes and so on. (tpl)
  template: {}
  # The spec of a FeatureGate, in place of the HostedControlPlane's.
  featureGate: {}

# Set each `labels` to the labels that your Prometheus or Grafana selects.
monitoring:
  # This and `alerts` need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # A copy of HyperShift's PodMonitor, on the releases where that does not select the replicas.
  hyperShiftPodMonitor:
    enabled: false
  alerts:
    enabled: false
    labels: {}
    # Where your copy of the troubleshooting page is. Each alert links to its section.
    runbookUrl: docs/troubleshooting.md
    # How long a node may wait for its config.
    waitSeconds: 300
    # How many refusals for one reason, within 10 minutes, are too many.
    refusals: 5
    # How many days before the serving certificate expires the alert fires.
    certificateDays: 14
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: { grafana_dashboard: '1' }

shutdown:
  # How long a stopping replica still accepts connections, while it is taken out of the Service.
  delaySeconds: 5
  # How long downloads may then take to finish.
  timeoutSeconds: 60

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# How strictly replicas keep to different nodes: ScheduleAnyway or DoNotSchedule.
spread: ScheduleAnyway

# Listens on IPv6 as well as IPv4.
ipv6: false

resources:
  requests: { cpu: 10m, memory: 128Mi }
  # Room for a full payload cache, a large render, and a command run with `kubectl exec`.
  limits: { memory: 1Gi }

# The image runs as a non-root user. Any other user ID works, so OpenShift may assign one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

podLabels: {}
podAnnotations: {}
nodeSelector: {}
# (tpl)
tolerations: []
affinity: {}
priorityClassName: ''
