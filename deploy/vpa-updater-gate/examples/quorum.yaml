# Evicts a pod only while all five are live, and only to give it more.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: store
spec:
  targetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: store
  updatePolicy:
    updateMode: Recreate
    minReplicas: 5
    evictionRequirements:
      - resources: [cpu, memory]
        changeRequirement: TargetHigherThanRequests
