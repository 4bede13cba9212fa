# Ships the dashboard as a ConfigMap that Grafana's sidecar loads. The alerts come with each controller's component.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
configMapGenerator:
  - name: trimtab-dashboard
    files:
      - trimtab.json=dashboard.json
    options:
      # With a hash in the name, each upgrade would leave the old dashboard behind.
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
