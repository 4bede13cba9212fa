{{/* The objects of one rendered file by kind and name, moved to the release's namespace, as JSON. */}}
{{- define "trimtab.read" }}
  {{- $text := .root.Files.Get (printf "rendered/%s/%s.yaml" .controller .file) }}
  {{- $text = replace (printf "namespace: trimtab-%s\n" .controller) (printf "namespace: %q\n" .root.Release.Namespace) $text }}
  {{- $objects := dict }}
  {{- range splitList "\n---\n" $text }}
    {{- $object := fromYaml (print . "\n") }}
    {{- $_ := set $objects (printf "%s/%s" $object.kind $object.metadata.name) $object }}
  {{- end }}
  {{- toJson $objects }}
{{- end }}

{{/* Makes the changes that lead from the second map to the third in the first, which may hold other changes already. */}}
{{- define "trimtab.merge" }}
  {{- $into := index . 0 }}
  {{- $before := index . 1 }}
  {{- range $key, $new := index . 2 }}
    {{- $old := get $before $key }}
    {{- if deepEqual $old $new }}
    {{- else if not (hasKey $into $key) }}
      {{- $_ := set $into $key $new }}
    {{- else if kindIs "map" $new }}
      {{- include "trimtab.merge" (list (get $into $key) (default dict $old) $new) }}
    {{- else if eq $key "containers" }}
      {{- include "trimtab.merge" (list (first $into.containers) (first $old) (first $new)) }}
    {{- else if kindIs "slice" $new }}
      {{- range $new }}
        {{- if not (has . (default list $old)) }}
          {{- $_ := set $into $key (append (get $into $key) .) }}
        {{- end }}
      {{- end }}
    {{- else }}
      {{- $_ := set $into $key $new }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Applies a controller's values to one of its objects. */}}
{{- define "trimtab.configure" }}
  {{- $object := .object }}
  {{- $values := .values }}
  {{- $isMain := eq $object.metadata.name .controller }}
  {{- if eq $object.kind "CustomResourceDefinition" }}
    {{- /* Deleting a CRD would delete every resource of its kind. */}}
    {{- include "trimtab.add" (list $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep")) }}
  {{- else if hasPrefix "monitoring.coreos.com/" $object.apiVersion }}
    {{- include "trimtab.add" (list $object.metadata "labels" (.monitoring).labels) }}
  {{- else if and $isMain (eq $object.kind "ServiceAccount") }}
    {{- include "trimtab.add" (list $object.metadata "annotations" (dig "serviceAccount" "annotations" dict $values)) }}
  {{- else if has $object.kind (list "Deployment" "DaemonSet") }}
    {{- $pod := $object.spec.template }}
    {{- $container := first $pod.spec.containers }}
    {{- $image := printf "%s/%s:%s" (trimSuffix "/" .image.registry) .controller (toString .image.tag) }}
    {{- $_ := set $container "image" (list (trimSuffix ":" $image) $values.imageDigest | compact | join "@") }}
    {{- $_ = set $container "imagePullPolicy" .image.pullPolicy }}
    {{- range .image.pullSecrets }}
      {{- include "trimtab.add" (list $pod.spec "imagePullSecrets" (list (dict "name" .))) }}
    {{- end }}
    {{- if $isMain }}
      {{- include "trimtab.add" (list $container "args" $values.extraArgs) }}
      {{- include "trimtab.add" (list $container "env" $values.extraEnv) }}
      {{- include "trimtab.add" (list $container "resources" $values.resources) }}
      {{- include "trimtab.add" (list $pod.metadata "labels" $values.podLabels) }}
      {{- include "trimtab.add" (list $pod.metadata "annotations" $values.podAnnotations) }}
      {{- if hasKey $values "replicas" }}
        {{- $_ = set $object.spec "replicas" $values.replicas }}
      {{- end }}
      {{- range $field, $value := pick $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
        {{- if or $value (kindIs "string" $value) }}
          {{- $_ = set $pod.spec $field $value }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Adds a list or a map, the third argument, to the field that the first two name. */}}
{{- define "trimtab.add" }}
  {{- $parent := index . 0 }}
  {{- $field := index . 1 }}
  {{- with index . 2 }}
    {{- if kindIs "slice" . }}
      {{- $_ := set $parent $field (concat (dig $field list $parent) .) }}
    {{- else }}
      {{- $_ := set $parent $field (mergeOverwrite (dig $field dict $parent) .) }}
    {{- end }}
  {{- end }}
{{- end }}
