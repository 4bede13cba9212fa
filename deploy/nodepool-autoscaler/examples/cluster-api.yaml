# A pool over a Cluster API MachineDeployment. It needs the component cluster-api.
# Nothing else may set the MachineDeployment's replicas.
apiVersion: trimtab.dev/v1alpha1
kind: NodePool
metadata:
  name: workers
spec:
  scaling: {minNodes: 2, maxNodes: 20}
  infrastructure:
    nodeType: {instanceType: workers}
    provider:
      clusterAPI: {namespace: clusters, machineDeployment: prod-workers}
