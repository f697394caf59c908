apiVersion: pilotlight.dev/v1
kind: IgnitionPool
metadata:
  name: web
spec:
  include:
    - configMap: base
    - secret: join
  config: |
    variant: fcos
    version: 1.4.0
    storage:
      files:
        - path: /etc/join-token
          mode: 0600
          contents: { local: join-token }
  userDataSecret: web-user-data
  rotateEvery: 24h
