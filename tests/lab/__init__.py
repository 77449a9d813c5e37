"""The node lab: real kubelets, containerd and kube-proxy on one machine. See docs/node-lab.md."""
