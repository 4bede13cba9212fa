# What people may do with node pools. Bind these roles with a ClusterRoleBinding: pools are cluster-scoped.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-nodepool-member
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [trimtab.dev]
    resources: [nodepools]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-nodepool-admin
rules:
  - apiGroups: [trimtab.dev]
    resources: [nodepools]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-nodepool-operator
rules:
  - apiGroups: [trimtab.dev]
    resources: [nodepools]
    # `provision` means nothing to Kubernetes. The policy below asks for it.
    verbs: [get, list, watch, update, patch, create, delete, provision]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trimtab-nodepool-autoscaler-infrastructure
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [trimtab.dev]
        apiVersions: ["*"]
        resources: [nodepools]
        operations: [UPDATE]
  validations:
    - expression: >-
        object.spec.infrastructure == oldObject.spec.infrastructure ||
        authorizer.requestResource.check('provision').allowed()
      reason: Forbidden
      message: >-
        spec.infrastructure (node type, network, provider account and tags) belongs to the platform operator;
        ask them to change it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trimtab-nodepool-autoscaler-infrastructure
spec:
  policyName: trimtab-nodepool-autoscaler-infrastructure
  validationActions: [Deny]
