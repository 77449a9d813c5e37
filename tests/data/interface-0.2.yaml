# Names that programs written against release 0.2 rely on. This file is never to be edited.
commands:
  plan: [--kubeconfig, --context, --snapshot, --config, --traffic, --until-stable, --max-moves,
    --drain, --output, -o, --report]
  explain: [--kubeconfig, --context, --snapshot, --config, --traffic, --output, -o]
  snapshot: [--kubeconfig, --context, --config, --traffic]
  doctor: [--kubeconfig, --context, --config, --traffic]
  convert: []
  run: [--kubeconfig, --context, --config, --traffic, --listen, --webhook-listen, --webhook-url]
  demo: []
  approve: [--all, --namespace, -n, --tenant, --kubeconfig, --context]
  drain: [--selector, -l, --undo, --timeout, --kubeconfig, --context]
  history: [--days, --output, -o, --kubeconfig, --context]
  release: [--stop, --kubeconfig, --context]
  agent: [--node, --kubeconfig, --context, --listen, --interval, --scrape-interval, --max-series,
    --lookups-per-second, --accounting-switch]
json:
  plan: [moves, moves.pod, moves.from, moves.to, moves.owner, moves.owner.kind, moves.owner.name,
    moves.workload, moves.tenant, moves.method, moves.gain, moves.gains, moves.price, moves.tier,
    moves.reason, moves.group, moves.grouped, moves.crossNodeBytes, moves.alternatives,
    moves.alternatives.node, moves.alternatives.criteria, moves.alternatives.score, moves.alternatives.gain,
    moves.trigger, moves.roomFor, moves.empties, moves.crossZoneBytesSaved, refused, refused.pod,
    refused.code, refused.reason, refused.gain, broken, broken.workload, broken.hard, broken.pods,
    broken.code, broken.reason, misplaced, scored, before, before.nodes, before.nodes.node,
    before.nodes.zone, before.nodes.cpu, before.nodes.memory, before.nodes.pods, before.evenness,
    before.bytes, before.crossNodeBytes, before.crossZoneBytes, before.localShare, before.monthlyCost,
    before.monthlyNodeCost, after, after.nodes, after.nodes.node, after.nodes.zone, after.nodes.cpu,
    after.nodes.memory, after.nodes.pods, after.evenness, after.bytes, after.crossNodeBytes,
    after.crossZoneBytes, after.localShare, after.monthlyCost, after.monthlyNodeCost, monthlySaving,
    tenants, tenants.name, tenants.namespaces, tenants.misplaced, tenants.weights, advice,
    warnings, movability, movability.pods, movability.movable, movability.share, movability.freedBy,
    movability.freedBy.setting, movability.freedBy.pods, drain, drain.nodes, drain.fits,
    drain.left, drain.left.pod, drain.left.code, drain.left.reason, drain.left.gain, room,
    removals, routing, routing.service, routing.crossZoneBytesSaved, routing.monthlySaving,
    routing.moves, routing.moves.pod, routing.moves.from, routing.moves.to, routing.patch,
    routing.command, heldNodes, heldNodes.node, heldNodes.code, heldNodes.reason, heldNodes.monthlyCost,
    heldNodes.pod, heldNodes.setting]
  explain: [pod, verdict, code, reason, moves, moves.name, moves.pod, moves.replacement,
    moves.from, moves.to, moves.landedOn, moves.method, moves.phase, moves.message, moves.gain,
    moves.reason, moves.traffic, moves.traffic.before, node, workload, tenant, planned,
    planned.pod, planned.from, planned.to, planned.owner, planned.owner.kind, planned.owner.name,
    planned.workload, planned.tenant, planned.method, planned.gain, planned.gains, planned.price,
    planned.tier, planned.reason, planned.group, planned.grouped, planned.crossNodeBytes,
    planned.alternatives, planned.alternatives.node, planned.alternatives.criteria, planned.alternatives.score,
    planned.alternatives.gain, planned.trigger, planned.roomFor, planned.empties, planned.crossZoneBytesSaved,
    appraisal, appraisal.best, appraisal.gain, appraisal.gains, appraisal.threshold, appraisal.weights,
    appraisal.trafficWeight, appraisal.alternatives, appraisal.alternatives.node, appraisal.alternatives.criteria,
    appraisal.alternatives.score, appraisal.alternatives.gain, appraisal.barred, appraisal.barred.code,
    appraisal.barred.reason, appraisal.barred.count, warnings, subject, pods, pods.pod,
    pods.node, pods.verdict, pods.code, pods.reason, pods.best, pods.gain, pods.threshold,
    broken, broken.workload, broken.hard, broken.pods, broken.code, broken.reason, nodeState,
    nodeState.before, nodeState.before.node, nodeState.before.zone, nodeState.before.cpu,
    nodeState.before.memory, nodeState.before.pods, nodeState.after, nodeState.after.node,
    nodeState.after.zone, nodeState.after.cpu, nodeState.after.memory, nodeState.after.pods,
    nodeState.closed, nodeState.arriving, nodeState.arriving.pod, nodeState.arriving.from,
    nodeState.arriving.to, nodeState.arriving.owner, nodeState.arriving.owner.kind, nodeState.arriving.owner.name,
    nodeState.arriving.workload, nodeState.arriving.tenant, nodeState.arriving.method,
    nodeState.arriving.gain, nodeState.arriving.gains, nodeState.arriving.price, nodeState.arriving.tier,
    nodeState.arriving.reason, nodeState.arriving.group, nodeState.arriving.grouped, nodeState.arriving.crossNodeBytes,
    nodeState.arriving.alternatives, nodeState.arriving.alternatives.node, nodeState.arriving.alternatives.criteria,
    nodeState.arriving.alternatives.score, nodeState.arriving.alternatives.gain, nodeState.arriving.trigger,
    nodeState.arriving.roomFor, nodeState.arriving.empties, nodeState.arriving.crossZoneBytesSaved]
  history.total: [moves, nodesEmptied, nodesRemoved, nodesRefilled, predictedNodeSaving,
    measuredNodeSaving, predictedCrossZoneBytes, measuredCrossZoneBytes, predictedTrafficSaving,
    measuredTrafficSaving, unmeasuredMoves]
metrics: [breaker_open, config_errors_total, config_valid, cross_node_bytes_per_second,
  cross_zone_bytes_per_second, cross_zone_monthly_cost, cycle_duration_seconds, cycles_total,
  evenness, expected_monthly_saving, held_evictions_total, 'history_moves_total{trigger,outcome}',
  'history_nodes_total{event}', jain_index, landing_rate, leader, mean_score, misplaced_pods,
  'moves_total{outcome}', 'objects_set_aside{resource}', oldest_detached_pod_seconds, oldest_gated_pod_seconds,
  'open_moves{phase}', paused, planned_moves, 'refused_pods{reason}', removed_failed_pods_total,
  'saved_cross_zone_bytes_per_second{basis}', 'saved_monthly_cost{of,basis}', scored_pods,
  'tenant_breaker_open{tenant}', 'tenant_dominant_share{tenant}', 'tenant_entitlement{tenant}',
  'tenant_misplaced_pods{tenant}', 'tenant_moves_total{tenant}', traffic_bytes_per_second,
  'traffic_state{state}', 'triggered_moves_total{trigger,outcome}', unknown_flows, 'watch_age_seconds{resource}',
  'watch_synced{resource}', webhook_reachable]
marks: [rescheduler.io/evict, rescheduler.io/steer-new-pods, rescheduler.io/drain, rescheduler.io/paused,
  rescheduler.io/hourly-price]
