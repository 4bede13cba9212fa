apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-nodepool-autoscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
