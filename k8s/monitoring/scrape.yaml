# For a Prometheus that has no job for the prometheus.io/* annotations. It covers the agent too.
scrape_configs:
  - job_name: rescheduler
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [kube-system]}
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_annotation_prometheus_io_scrape
          - __meta_kubernetes_pod_container_port_name
        regex: rescheduler(-agent)?;true;metrics
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
