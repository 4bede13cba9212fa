apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-downscaler-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [webhook.kube-downscaler.k8s]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-downscaler-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-downscaler-webhook}
subjects:
  - {kind: ServiceAccount, name: downscaler, namespace: trimtab-downscaler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: downscaler-webhook
  namespace: trimtab-downscaler
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [downscaler-webhook-tls]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: downscaler-webhook
  namespace: trimtab-downscaler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: downscaler-webhook}
subjects:
  - {kind: ServiceAccount, name: downscaler, namespace: trimtab-downscaler}
