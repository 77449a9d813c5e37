{{- /* `make chart` generates files/ from k8s/, since a chart cannot read outside its folder. */}}
{{- range list "rbac" "policy" "service" "state" }}
---
{{ include "rescheduler.file" (list $ .) }}
{{- end }}

{{- /* Not in crds/, which Helm would never upgrade. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- if $.Values.crds.keep }}
{{- $_ := merge $definition.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
