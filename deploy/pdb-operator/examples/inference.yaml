# Four model replicas of eight pods each. They get `minAvailable: 24`, so one group may be down at a time.
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata:
  name: inference-critical
spec:
  availabilityClass: mission-critical
  enforcement: strict
  workloadSelector:
    matchLabels:
      workload: inference
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: vllm
  labels:
    workload: inference
spec:
  replicas: 4
  leaderWorkerTemplate:
    size: 8
    workerTemplate:
      spec:
        containers:
          - {name: model, image: "registry.k8s.io/pause:3.10"}
