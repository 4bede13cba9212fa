apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 1, memory: 1Gi}}}
status: {replicas: 2, updatedReplicas: 2}
---
apiVersion: v1
kind: PodList
items:
  - metadata:
      name: db-0
      ownerReferences: &owner [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
    spec: &spec
      containers:
        - {name: app, resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 1, memory: 1Gi}}}
    status: &ready
      conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-03-10T08:00:00Z"}]
  - {metadata: {name: db-1, ownerReferences: *owner}, spec: *spec, status: *ready}
---
apiVersion: trimtab.dev/v1alpha1
kind: ResourceCanary
metadata: {name: db}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  recommendation: {source: Manual, manual: {containers: [{name: app, resources: {requests: {cpu: 0.25}}}]}}
  safety: {minReadyPods: 2}
---
apiVersion: trimtab.dev/v1alpha1
kind: ResourceCanary
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  recommendation: {source: VPA, vpa: {name: web}}
  rollout: {steps: [{percent: 50}, {percent: 40}]}
