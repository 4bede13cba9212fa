apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-vpa-updater-gate
  labels:
    pod-security.kubernetes.io/enforce: restricted
