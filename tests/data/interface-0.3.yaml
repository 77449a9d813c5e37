# Names that release 0.3 added to those that programs rely on. This file is never to be edited.
commands:
  plan: [--lose]
  move: [--to, --kubeconfig, --context]
json:
  plan: [moves.uid, moves.owner.uid, moves.mode, moves.crossNodeBytesSaved,
    moves.alternatives.closeness, meanScore, before.nodes.hourlyPrice, before.nodes.cpuUse,
    before.nodes.memoryUse, before.nodes.hotHours, before.emptyNodes, before.hotNodeHours,
    after.nodes.hourlyPrice, after.nodes.cpuUse, after.nodes.memoryUse, after.nodes.hotHours,
    after.emptyNodes, after.hotNodeHours, tenants.declared, tenants.dominantShare,
    tenants.entitlement, tenants.problems, jainIndex, unknownFlows, drain.left.fate,
    drain.movableFit, routing.otherServices, routing.crossZoneBytesBefore,
    routing.crossZoneBytesAfter, routing.loadBefore, routing.loadWithoutMoves, routing.loadAfter,
    routing.safe, routing.distribution, routing.blocker, worstPlaced, worstPlaced.pod,
    worstPlaced.node, worstPlaced.score, worstPlaced.criterion, heat, heat.hot, heat.days,
    heat.expectedHotNodes, heat.hotNodes, heat.spells, heat.spells.node, heat.spells.resource,
    heat.spells.when, heat.spells.before, heat.spells.after, pools, pools.pool, pools.nodes,
    pools.autoscaler, pools.mayGo, pools.reason, weakPoints, weakPoints.workload, weakPoints.level,
    weakPoints.domain, weakPoints.effect, weakPoints.pods, weakPoints.of, weakPoints.remedy, loss,
    loss.nodes, loss.pods, loss.fits, loss.outages, loss.outages.workload, loss.outages.effect,
    loss.outages.replicas, loss.outages.left, loss.outages.recovers, loss.stranded,
    loss.stranded.pod, loss.stranded.code, loss.stranded.reason, loss.stranded.gain]
  explain: [moves.createdAt, moves.finishedAt, moves.traffic.predictedGain,
    moves.traffic.measuredGain, planned.uid, planned.owner.uid, planned.mode,
    planned.crossNodeBytesSaved, planned.alternatives.closeness, appraisal.alternatives.closeness,
    appraisal.barred.examples, nodeState.before.hourlyPrice, nodeState.before.cpuUse,
    nodeState.before.memoryUse, nodeState.before.hotHours, nodeState.after.hourlyPrice,
    nodeState.after.cpuUse, nodeState.after.memoryUse, nodeState.after.hotHours,
    nodeState.arriving.uid, nodeState.arriving.owner.uid, nodeState.arriving.mode,
    nodeState.arriving.crossNodeBytesSaved, nodeState.arriving.alternatives.closeness, hotSpells,
    hotSpells.node, hotSpells.resource, hotSpells.when, hotSpells.before, hotSpells.after]
  history.total: [predictedHotNodeHours, measuredHotNodeHours, gainByMoves, gainByRollouts,
    podsInherited, podsImproved, freeCrossZoneBytes, freeTrafficSaving]
metrics: ['build_info{version}', deletion_cost_writes_total, 'history_gain_total{by}',
    'history_hot_node_hours_total{basis}', hot_node_hours, 'hot_nodes{basis}',
    'steered_pods_total{cause,outcome}']
marks: []
