apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-inotify
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/sysctl.d/50-inotify.conf
          mode: 0644
          contents:
            source: data:,fs.inotify.max_user_watches%3D65536%0A
