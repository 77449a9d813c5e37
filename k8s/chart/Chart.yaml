apiVersion: v2
name: rescheduler
description: Moves misplaced Kubernetes pods to the right node, without harm and with a reason.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
