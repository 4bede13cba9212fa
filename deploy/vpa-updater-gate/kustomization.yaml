# There is no `namespace:` here, because one Role belongs beside the VPA's admission controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
labels:
  - pairs:
      app.kubernetes.io/name: vpa-updater-gate
      app.kubernetes.io/part-of: trimtab
