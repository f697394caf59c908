# Apply this folder to a namespace that Pilotlight serves. docs/kubernetes.md explains it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [web.yaml]
configurations: [name-references.yaml]

# kubectl apply --prune finds the ConfigMaps and Secrets of earlier edits by this label.
labels:
  - pairs: { app.kubernetes.io/part-of: web }

configMapGenerator:
  - name: base
    files: [base/10-base.bu, base/motd]

# In a real repository, let your secrets tool make this Secret.
secretGenerator:
  - name: join
    literals: [join-token=replace-me]
