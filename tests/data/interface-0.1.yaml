# Names that programs written against release 0.1 rely on. This file is never to be edited.
commands:
  plan: [--kubeconfig, --context, --snapshot, --config, --traffic, --until-stable, --max-moves,
    --output, -o, --report]
  explain: [--kubeconfig, --context, --snapshot, --config, --traffic, --output, -o]
  snapshot: [--kubeconfig, --context, --config, --traffic]
  doctor: [--kubeconfig, --context, --config, --traffic]
  run: [--kubeconfig, --context, --config, --traffic, --listen, --webhook-listen, --webhook-url]
  demo: []
  approve: [--all, --namespace, -n, --tenant, --kubeconfig, --context]
  release: [--stop, --kubeconfig, --context]
  agent: [--node, --kubeconfig, --context, --listen, --interval, --scrape-interval, --max-series,
    --lookups-per-second, --accounting-switch]
json:
  plan: [moves.pod, moves.from, moves.to, moves.method, moves.gain, moves.gains, moves.reason,
    moves.group, moves.alternatives, refused.pod, refused.code, refused.reason, refused.gain,
    before.nodes, before.evenness, before.crossNodeBytes, before.crossZoneBytes, before.localShare,
    before.monthlyCost, after.nodes, after.evenness, after.crossNodeBytes, after.crossZoneBytes,
    after.localShare, after.monthlyCost, misplaced, monthlySaving, advice, warnings]
  explain: [pod, node, workload, tenant, warnings, verdict, reason, code, moves.name, moves.pod,
    moves.replacement, moves.from, moves.to, moves.landedOn, moves.phase, moves.message, moves.reason,
    moves.gain, planned.pod, planned.from, planned.to, planned.method, planned.gain, planned.gains,
    planned.reason, planned.group, planned.alternatives, appraisal.best, appraisal.gain, appraisal.gains,
    appraisal.threshold, appraisal.weights, appraisal.trafficWeight, appraisal.alternatives, appraisal.barred.code]
metrics: [breaker_open, config_errors_total, config_valid, cross_node_bytes_per_second, cross_zone_bytes_per_second,
  cross_zone_monthly_cost, cycle_duration_seconds, cycles_total, evenness, expected_monthly_saving,
  jain_index, landing_rate, leader, mean_score, misplaced_pods, 'moves_total{outcome}', oldest_detached_pod_seconds,
  oldest_gated_pod_seconds, 'open_moves{phase}', planned_moves, 'refused_pods{reason}', scored_pods,
  'tenant_dominant_share{tenant}', 'tenant_entitlement{tenant}', 'tenant_misplaced_pods{tenant}',
  'tenant_moves_total{tenant}', traffic_bytes_per_second, 'traffic_state{state}', unknown_flows,
  'watch_age_seconds{resource}', 'watch_synced{resource}', webhook_reachable]
