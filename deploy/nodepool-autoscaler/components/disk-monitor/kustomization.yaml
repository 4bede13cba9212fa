# Reports how full each data disk is, and grows its filesystem after the disk. Autogrow needs it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - daemonset.yaml
  - rbac.yaml
patches:
  - target: {kind: Namespace, name: trimtab-nodepool-autoscaler}
    patch: |
      - {op: replace, path: /metadata/labels/pod-security.kubernetes.io~1enforce, value: privileged}
