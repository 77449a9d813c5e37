{{- /* Helm would take the replicas' rights away while they still hand pods back. */}}
{{- define "rescheduler.hook" -}}
name: rescheduler-uninstall
namespace: {{ include "rescheduler.namespace" (first .) | quote }}
labels:
  app.kubernetes.io/name: rescheduler-uninstall
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if not .Values.readOnly }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rescheduler.hook" (list $ 0) | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [rescheduler]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rescheduler.hook" (list $ 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rescheduler-uninstall}
subjects:
  - {kind: ServiceAccount, name: rescheduler, namespace: {{ include "rescheduler.namespace" $ | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "rescheduler.hook" (list $ 2) | nindent 2 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  # One that has failed stays so long, for its log.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rescheduler-uninstall
        {{- include "rescheduler.all" .Values.podLabels | nindent 8 }}
      annotations:
        {{- include "rescheduler.all" .Values.podAnnotations | nindent 8 }}
    spec:
      # The service's own account, so that the admission policy holds it too.
      serviceAccountName: rescheduler
      restartPolicy: Never
      {{- include "rescheduler.given" (list .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations") | nindent 6 }}
      {{- include "rescheduler.unprivileged" . | nindent 6 }}
      containers:
        - name: release
          {{- include "rescheduler.image" . | nindent 10 }}
          args: [release, --stop]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          {{- include "rescheduler.given" (list .Values "env") | nindent 10 }}
          {{- include "rescheduler.confined" . | nindent 10 }}
{{- end }}
