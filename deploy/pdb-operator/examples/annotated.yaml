# No policy is needed. 90% of three replicas would allow no eviction, so this gets `minAvailable: 2`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  annotations:
    pdboperator.io/availability-class: mission-critical
spec:
  replicas: 3
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - {name: app, image: "registry.k8s.io/pause:3.10"}
