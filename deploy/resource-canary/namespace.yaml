apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-resource-canary
  labels:
    pod-security.kubernetes.io/enforce: restricted
