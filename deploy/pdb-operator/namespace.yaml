apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-pdb-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
