# Every key that release 0.3 added, and one that they need. This file is never to be edited.
keepPlacement: false
pauseWhen: ['pg_replication_lag_seconds > 30']
prometheus: {url: "http://prometheus.monitoring:9090"}
scope:
  ignoreTaints: [example.com/patching, team=*]
allow: {persistentVolumes: false}
nodes: {removalDelay: 20m}
load: {history: 14d, hot: 70%}
