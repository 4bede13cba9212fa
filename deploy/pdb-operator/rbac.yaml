apiVersion: v1
kind: ServiceAccount
metadata:
  name: pdb-operator
  namespace: trimtab-pdb-operator
  labels:
    app.kubernetes.io/name: pdb-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-pdb-operator
rules:
  # `patch` only removes the finalizers that PDB Operator leaves behind.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch, patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch, patch]
  - apiGroups: [availability.pdboperator.io]
    resources: [pdbpolicies]
    verbs: [list, watch, patch]
  - apiGroups: [availability.pdboperator.io]
    resources: [pdbpolicies/status]
    verbs: [patch]
  # Where owner references are enforced, setting `blockOwnerDeletion` needs these.
  - apiGroups: [apps]
    resources: [deployments/finalizers, statefulsets/finalizers]
    verbs: [update]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets/finalizers]
    verbs: [update]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [pdbpolicies.availability.pdboperator.io]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [leaderworkersets.leaderworkerset.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-pdb-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-pdb-operator}
subjects:
  - {kind: ServiceAccount, name: pdb-operator, namespace: trimtab-pdb-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pdb-operator
  namespace: trimtab-pdb-operator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pdb-operator
  namespace: trimtab-pdb-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pdb-operator}
subjects:
  - {kind: ServiceAccount, name: pdb-operator, namespace: trimtab-pdb-operator}
