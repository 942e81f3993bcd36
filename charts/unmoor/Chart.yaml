apiVersion: v2
name: unmoor
description: Repairs wedged Helm releases under Flux, and holds a deleted HelmRelease or k3s HelmChart until its release is gone
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
keywords: [helm, flux, k3s, finalizers]
annotations:
  artifacthub.io/license: Apache-2.0
