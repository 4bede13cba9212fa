# A pool behind a provider of your own, which is empty until a pod asks for a GPU.
# The Secret `lab` has the key token and, if the certificate is private, ca.crt.
apiVersion: trimtab.dev/v1alpha1
kind: NodePool
metadata:
  name: gpu
spec:
  scaling: {minNodes: 0, maxNodes: 4, pendingPodsGracePeriod: 30s}
  infrastructure:
    nodeType:
      instanceType: gpu-small
      allocatable: {cpu: "8", memory: 60Gi, nvidia.com/gpu: 1}
    provider:
      http:
        url: https://machines.lab.example
        parameters: {rack: b2}
      credentialsSecret: lab
    nodeTaints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
