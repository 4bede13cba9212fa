# Accepts a short outage of a one-replica workload, for this VPA alone.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: reports
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: reports
  updatePolicy:
    updateMode: Recreate
    minReplicas: 1
