# kustomize adds a hash of the content to each generated name. This has it put that name in
# spec.include too, so that every edit of a file is also a new generation of the pool.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - { kind: IgnitionPool, path: spec/include/configMap }
  - kind: Secret
    fieldSpecs:
      - { kind: IgnitionPool, path: spec/include/secret }
