# A stateful pool on OCI: each VM has a data disk that grows as it fills.
# The Secret `oci` has the keys tenancy, user, fingerprint and privateKey; `databases-user-data` has userData.
apiVersion: trimtab.dev/v1alpha1
kind: NodePool
metadata:
  name: databases
spec:
  scaling: {minNodes: 3, maxNodes: 3, autoscale: false}
  stateful:
    autogrow: {enabled: true, maxSizeGiB: 500}
  infrastructure:
    region: eu-frankfurt-1
    nodeType: {instanceType: VM.Standard.E5.Flex, image: ocid1.image.oc1.eu-frankfurt-1.example}
    network: {subnet: ocid1.subnet.oc1.eu-frankfurt-1.example}
    provider:
      oci:
        compartmentId: ocid1.compartment.oc1..example
        availabilityDomain: "Uocm:EU-FRANKFURT-1-AD-1"
        ocpus: 2
        memoryGiB: 32
      credentialsSecret: oci
    userDataSecret: databases-user-data
    nodeTaints:
      - {key: dedicated, value: databases, effect: NoSchedule}
    dataDisk: {sizeGiB: 100}
