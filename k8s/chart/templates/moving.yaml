{{- if not .Values.readOnly }}
{{- $scope := dig "scope" "namespaces" list (.Values.config | default dict) | default list | uniq }}
{{- range splitList "\n---\n" (include "rescheduler.file" (list $ "rbac-moving")) }}
{{- $object := fromYaml . }}
{{- if and $scope (eq (print $object.kind "/" $object.metadata.name) "ClusterRoleBinding/rescheduler-pods") }}
{{- range $scope }}
---
{{ mergeOverwrite (deepCopy $object) (dict "kind" "RoleBinding" "metadata" (dict "namespace" (toString .))) | toYaml }}
{{- end }}
{{- else }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{- /* A pod that we could not let go of again must never reach our gate. */}}
{{- $registration := include "rescheduler.file" (list $ "webhook") | fromYaml }}
{{- if $scope }}
{{- $account := printf "authorizer.serviceAccount('%s', 'rescheduler')" (include "rescheduler.namespace" $) }}
{{- $allowed := print $account ".group('').resource('pods').namespace(request.namespace).check('patch').allowed()" }}
{{- $webhook := first $registration.webhooks }}
{{- $_ := set $webhook "matchConditions" (append $webhook.matchConditions (dict "name" "where-we-may-patch-pods" "expression" $allowed)) }}
{{- end }}
---
{{ toYaml $registration }}
{{- end }}
