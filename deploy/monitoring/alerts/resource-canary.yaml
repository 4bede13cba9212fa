- alert: TrimtabRollbackStuck
  expr: |
    max by (job, namespace, name) (trimtab_resource_canary_phase{job="trimtab-CONTROLLER", phase="RollbackStuck"}) > 0
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: The canary {{ $labels.namespace }}/{{ $labels.name }} cannot restore its pods
    description: Pods still run with values that are being rolled back. The canary's message names those to delete.
- alert: TrimtabCanaryBlocked
  expr: |
    max by (job, namespace, name) (trimtab_resource_canary_phase{job="trimtab-CONTROLLER", phase="Blocked"}) > 0
  for: 1h
  labels: {severity: info}
  annotations:
    summary: The canary {{ $labels.namespace }}/{{ $labels.name }} is blocked
    description: No run starts until a person mends what its message names.
