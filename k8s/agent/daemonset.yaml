apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rescheduler-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/name: rescheduler-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rescheduler-agent
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rescheduler-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      serviceAccountName: rescheduler-agent
      # Each network namespace has its own conntrack table, and pods' traffic is in the node's.
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        # Kubernetes gives added capabilities only to root.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: rescheduler
          args:
            - agent
            - --listen=[$(NODE_ADDRESS)]:9753
            - --accounting-switch=/node/nf_conntrack_acct
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: metrics, containerPort: 9753}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          volumeMounts:
            - {name: accounting, mountPath: /node/nf_conntrack_acct}
      volumes:
        # A container's /proc/sys is read-only. This one file spares a privileged container.
        - name: accounting
          hostPath: {path: /proc/sys/net/netfilter/nf_conntrack_acct, type: File}
