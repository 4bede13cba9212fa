apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: disk-monitor
  namespace: trimtab-nodepool-autoscaler
  labels:
    app.kubernetes.io/name: disk-monitor
  annotations:
    downscaler/exclude: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: disk-monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: disk-monitor
      annotations:
        downscaler/exclude: "true"
    spec:
      serviceAccountName: disk-monitor
      priorityClassName: system-node-critical
      # The controller sets this label on the nodes of stateful pools.
      nodeSelector:
        trimtab.dev/data-disk: "true"
      tolerations:
        - operator: Exists
      containers:
        - name: disk-monitor
          image: localhost/trimtab/nodepool-autoscaler
          imagePullPolicy: IfNotPresent
          args: [disk-monitor]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 64Mi}
          # Growing a mounted filesystem takes root, and a mount that is not read-only.
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
