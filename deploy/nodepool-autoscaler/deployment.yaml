apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodepool-autoscaler
  namespace: trimtab-nodepool-autoscaler
  labels:
    app.kubernetes.io/name: nodepool-autoscaler
  annotations:
    downscaler/exclude: "true"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nodepool-autoscaler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodepool-autoscaler
      annotations:
        downscaler/exclude: "true"
    spec:
      serviceAccountName: nodepool-autoscaler
      # On a full cluster it is the one pod that can make room, so it preempts and is never preempted.
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodepool-autoscaler
          image: localhost/trimtab/nodepool-autoscaler
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
