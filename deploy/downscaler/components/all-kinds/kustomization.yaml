# The rights for every kind that can sleep. Only those in --include-resources are acted on.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
