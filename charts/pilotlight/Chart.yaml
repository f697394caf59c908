apiVersion: v2
name: pilotlight
description: Hands booting CoreOS and OpenShift nodes their Ignition config
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.27.0-0'
keywords: [ignition, coreos, openshift, hypershift, provisioning]
