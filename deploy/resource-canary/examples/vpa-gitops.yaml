# Follow a VPA once a week on a Rollout that Argo CD or Flux applies. Needs the controller's --prometheus-url.
apiVersion: trimtab.dev/v1alpha1
kind: ResourceCanary
metadata:
  name: search
spec:
  targetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: search}
  recommendation:
    source: VPA
    vpa: {name: search}
  refreshPolicy:
    mode: ThresholdBased
    minimumCpuDeltaPercent: 15
    minimumTimeSinceLastValidation: 168h
  analysis:
    cpuThrottling:
      mode: PercentageOfPods
      thresholdFraction: 0.1
  persistence:
    gitOps: {enabled: true}
