# A pool of EC2 instances that stops at night and at weekends.
# With no credentialsSecret, the controller uses its pod's own AWS identity.
apiVersion: v1
kind: Secret
metadata:
  name: apps-user-data
  namespace: trimtab-nodepool-autoscaler
stringData:
  userData: |
    #!/bin/sh
    # Your image's own way to join. The kubelet needs these two flags, and the instance's provider ID.
    /opt/bootstrap.sh --node-labels='${NODE_LABELS}' --register-with-taints='${NODE_TAINTS}'
---
apiVersion: trimtab.dev/v1alpha1
kind: NodePool
metadata:
  name: apps
spec:
  scaling:
    minNodes: 1
    maxNodes: 10
    scaleDownAction: Stop
  power:
    schedule: {stop: "0 20 * * 1-5", start: "0 8 * * 1-5", timeZone: Europe/Berlin}
  infrastructure:
    region: eu-central-1
    nodeType: {instanceType: m7i.large, image: ami-0123456789abcdef0}
    network:
      subnet: subnet-0123456789abcdef0
      securityGroups: [sg-0123456789abcdef0]
    provider:
      aws: {instanceProfile: kubernetes-node}
    userDataSecret: apps-user-data
    tags: {team: shop}
