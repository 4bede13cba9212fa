apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-downscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
