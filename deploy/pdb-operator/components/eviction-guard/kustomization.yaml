# Holds evictions from a LeaderWorkerSet to the number of groups that may be down.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - webhook.yaml
patches:
  - path: deployment.yaml
  - target: {kind: Deployment, name: pdb-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--eviction-guard-bind-address=:9443"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-configuration=trimtab-pdb-operator}
