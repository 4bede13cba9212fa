{{- /* The files in rendered/ are kustomize's output. This applies the values to those of the enabled controllers. */}}
{{- range $controller, $values := omit .Values "image" "dashboard" "monitoring" "global" }}
  {{- if $values.enabled }}
    {{- $read := dict "root" $ "controller" $controller }}
    {{- $objects := include "trimtab.read" (set $read "file" "base") | fromJson }}
    {{- $base := deepCopy $objects }}
    {{- range $component, $enabled := $values.components }}
      {{- if $enabled }}
        {{- include "trimtab.merge" (list $objects $base (include "trimtab.read" (set $read "file" $component) | fromJson)) }}
      {{- end }}
    {{- end }}
    {{- range $objects }}
      {{- include "trimtab.configure" (dict "object" . "controller" $controller "values" $values "image" $.Values.image "monitoring" $.Values.monitoring) }}
---
{{ toYaml . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
  {{- $dashboard := .Files.Get "rendered/dashboard.yaml" | fromYaml }}
  {{- $_ := set $dashboard.metadata "namespace" .Release.Namespace }}
---
{{ toYaml $dashboard }}
{{- end }}
