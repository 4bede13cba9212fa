- alert: TrimtabDrainBlocked
  expr: |
    max by (job, namespace, kind, deployment) (pdb_operator_drain_blocked{job="trimtab-CONTROLLER"}) > 0
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: The PDB of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.deployment }} allows no eviction
    description: A PDB blocks drains even when all its pods are Ready. Add replicas, or lower the budget.
- alert: TrimtabBudgetNotKept
  expr: |
    max by (job, namespace, kind, deployment, reason) (pdb_operator_compliance_status{
      job="trimtab-CONTROLLER", reason=~"policy_invalid|invalid_configuration|selector_overlap|name_conflict"
    }) == 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.deployment }} gets no PDB ({{ $labels.reason }})"
    description: A mistake keeps a selected workload from its budget. `pdb-operator explain` says which.
