# The rights for pools whose MachineDeployments are in this cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ClusterRole, name: trimtab-nodepool-autoscaler}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments], verbs: [get, patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [cluster.x-k8s.io], resources: [machinesets], verbs: [list]}
