# Keeps a workload that is created or updated during its downtime from starting pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhook.yaml
patches:
  - path: deployment.yaml
  - target: {kind: Deployment, name: downscaler}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-addr=:9443"}
