# A single replica behind the gate, a custom kind with a Scale, and a pod that no VPA controls.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec: {replicas: 1, selector: {matchLabels: {app: db}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, labels: {app: db}, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
spec: {nodeName: a, containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
status: {phase: Running}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: db}
spec: {targetRef: {kind: StatefulSet, name: db}}
status:
  recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 1}, lowerBound: {cpu: 500m}}]}
---
apiVersion: example.com/v1
kind: Herd
metadata: {name: web}
spec: {size: 1}
status: {selector: app in (web)}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: herds.example.com}
spec:
  group: example.com
  names: {kind: Herd}
  versions:
    - {name: v1, subresources: {scale: {specReplicasPath: .spec.size, labelSelectorPath: .status.selector}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, labels: {app: web}, ownerReferences: [{kind: Herd, name: web, controller: true}]}
spec: {nodeName: a, containers: [{name: app, resources: {requests: {cpu: 1500m, memory: 1Gi}, limits: {cpu: 2}}}]}
status: {phase: Running}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: web}
spec:
  targetRef: {apiVersion: example.com/v1, kind: Herd, name: web}
  updatePolicy: {updateMode: InPlace, minReplicas: 1}
status:
  recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 1}, upperBound: {cpu: 1200m}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: debug}
