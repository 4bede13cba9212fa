# One member of a quorum at a time, whatever the number of replicas.
apiVersion: availability.pdboperator.io/v1alpha1
kind: PDBPolicy
metadata:
  name: quorum
spec:
  availabilityClass: custom
  customPDBConfig:
    maxUnavailable: 1
  workloadSelector:
    workloadNames: [etcd, zookeeper]
