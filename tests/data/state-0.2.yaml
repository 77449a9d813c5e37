# What release 0.2 keeps in its ConfigMaps, by key. This file is never to be edited.
agenda.v1.json: |
  [[["shop/Deployment/web", "a", "b", "", 1797760800.5],
    ["shop/StatefulSet/db", "b", "c", "db-0", 1797760800.5]]]
ledger.v1.json: |
  {"days": {"2026-12-20": {"moves": {"cost": {"succeeded": 3, "missed": 1}, "drain": {"succeeded": 2}},
     "nodesEmptied": 3, "nodesRemoved": 1, "nodesRefilled": 1,
     "predictedNodeSaving": 220.5, "measuredNodeSaving": 73.5,
     "predictedCrossZoneBytes": 3000000.0, "measuredCrossZoneBytes": 2900000.0,
     "predictedTrafficSaving": 157.68, "measuredTrafficSaving": 152.42, "unmeasuredMoves": 1}},
   "total": {"moves": {"cost": {"succeeded": 30, "missed": 1}, "drain": {"succeeded": 2}},
     "nodesEmptied": 4, "nodesRemoved": 2, "nodesRefilled": 1,
     "predictedNodeSaving": 294.0, "measuredNodeSaving": 147.0,
     "predictedCrossZoneBytes": 3000000.0, "measuredCrossZoneBytes": 2900000.0,
     "predictedTrafficSaving": 157.68, "measuredTrafficSaving": 152.42, "unmeasuredMoves": 1},
   "emptied": {"a": {"at": 1797760900.0, "created": 1797000000.0, "monthlyCost": 73.5}},
   "countedUntil": 1797760900.0, "measuredUntil": 1797760000.0}
