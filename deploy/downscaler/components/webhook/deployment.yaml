apiVersion: apps/v1
kind: Deployment
metadata:
  name: downscaler
  namespace: trimtab-downscaler
spec:
  replicas: 2
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: downscaler
      containers:
        - name: downscaler
          ports:
            - {name: webhook, containerPort: 9443}
          lifecycle:
            # Keeps answering until the Service has dropped the pod.
            preStop: {sleep: {seconds: 5}}
