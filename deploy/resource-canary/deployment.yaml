apiVersion: apps/v1
kind: Deployment
metadata:
  name: resource-canary
  namespace: trimtab-resource-canary
  labels:
    app.kubernetes.io/name: resource-canary
  annotations:
    downscaler/exclude: "true"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: resource-canary
  template:
    metadata:
      labels:
        app.kubernetes.io/name: resource-canary
      annotations:
        downscaler/exclude: "true"
    spec:
      serviceAccountName: resource-canary
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: resource-canary
      containers:
        - name: resource-canary
          image: localhost/trimtab/resource-canary
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --webhook-configuration=trimtab-resource-canary
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps answering until the Service has dropped the pod.
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
