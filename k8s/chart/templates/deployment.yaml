{{- /* `helm upgrade --reuse-values` brings no default for a value that is newer than the release. */}}
{{- $metricsPort := .Values.metricsPort | default 8080 | int }}
{{- $webhookPort := .Values.webhookPort | default 8443 | int }}
{{- if eq $metricsPort $webhookPort }}
{{- fail (printf "metricsPort and webhookPort are both %d. Give each its own port." $metricsPort) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rescheduler
  namespace: {{ include "rescheduler.namespace" $ | quote }}
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  {{- /* With no webhook to serve, a second replica would only wait. */}}
  replicas: {{ if .Values.readOnly }}{{ min .Values.replicas 1 }}{{ else }}{{ .Values.replicas }}{{ end }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica may need the node whose ports an old one holds.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    # The webhook always has a replica that answers.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: rescheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rescheduler
        {{- include "rescheduler.all" .Values.podLabels | nindent 8 }}
      annotations:
        {{- if .Values.monitoring.annotations }}
        {{- include "rescheduler.scrape" $metricsPort | nindent 8 }}
        {{- end }}
        {{- /* A replica reads its rights as it starts, so a change must replace it. */}}
        {{- if .Values.readOnly }}
        rescheduler.io/read-only: "true"
        {{- end }}
        {{- include "rescheduler.all" .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: rescheduler
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # Time to outwait a dead leader's lease and free the pods that it held.
      terminationGracePeriodSeconds: 40
      {{- include "rescheduler.given" (list .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity") | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rescheduler
          matchLabelKeys: [pod-template-hash]
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rescheduler
          matchLabelKeys: [pod-template-hash]
      {{- include "rescheduler.unprivileged" . | nindent 6 }}
      containers:
        - name: rescheduler
          {{- include "rescheduler.image" . | nindent 10 }}
          args:
            - run
            {{- if ne $metricsPort 8080 }}
            - --listen=:{{ $metricsPort }}
            {{- end }}
            {{- if ne $webhookPort 8443 }}
            - --webhook-listen=:{{ $webhookPort }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $metricsPort }} }
            - {name: webhook, containerPort: {{ $webhookPort }} }
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          # Keeps the webhook answering until the Service has dropped this pod.
          lifecycle:
            preStop:
              sleep: {seconds: 2}
          {{- include "rescheduler.given" (list .Values "env" "resources") | nindent 10 }}
          {{- include "rescheduler.confined" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- include "rescheduler.all" .Values.volumeMounts | nindent 12 }}
      volumes:
        # Holds the webhook's key for a moment.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- include "rescheduler.all" .Values.volumes | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rescheduler
  namespace: {{ include "rescheduler.namespace" $ | quote }}
  labels:
    app.kubernetes.io/name: rescheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rescheduler
