# Prove what a VPA with updateMode "Off" recommends, each time the annotation gets a new value.
# Nothing is ever mutated: commit status.persistence.patch yourself.
apiVersion: trimtab.dev/v1alpha1
kind: ResourceCanary
metadata:
  name: ledger
  annotations:
    trimtab.dev/capture: "1"
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: ledger}
  recommendation:
    source: VPA
    vpa: {name: ledger, selection: UpperBound}
  rollout:
    maxConcurrentResizes: 1
    steps:
      - {percent: 34, pause: 6h}
      - {percent: 100, pause: 24h}
  persistence:
    mode: Disabled
