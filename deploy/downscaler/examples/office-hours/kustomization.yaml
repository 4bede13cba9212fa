# Deployments and StatefulSets sleep outside office hours, in the namespaces and workloads that opt in with
# the annotation downscaler/exclude: "false".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: downscaler}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --explicit-include}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--default-uptime=Mon-Fri 07:00-20:00 Europe/Berlin"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--include-resources=deployments,statefulsets"}
  - target: {kind: ClusterRole, name: trimtab-downscaler}
    patch: |
      - {op: add, path: /rules/0/resources/-, value: statefulsets}
