apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-downscaler-all-kinds
rules:
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [statefulsets, daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, patch]}
  - {apiGroups: [acid.zalan.do], resources: [postgresqls], verbs: [get, list, watch, patch]}
  - {apiGroups: [actions.github.com], resources: [autoscalingrunnersets], verbs: [get, list, watch, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch, patch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [get, list, watch, patch]}
  - {apiGroups: [kafka.strimzi.io], resources: [kafkabridges, kafkaconnects, kafkamirrormaker2s], verbs: [get, list, watch, patch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, list, watch, patch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch, patch]}
  - {apiGroups: [monitoring.coreos.com], resources: [prometheuses], verbs: [get, list, watch, patch]}
  - {apiGroups: [zalando.org], resources: [stacks], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-downscaler-all-kinds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-downscaler-all-kinds}
subjects:
  - {kind: ServiceAccount, name: downscaler, namespace: trimtab-downscaler}
