# What release 0.3 added to its ConfigMaps, by key. This file is never to be edited.
ledger.v1.json: |
  {"days": {"2026-12-30": {"moves": {"request": {"succeeded": 1}}, "nodesEmptied": 0,
   "nodesRemoved": 0, "nodesRefilled": 0, "predictedNodeSaving": 0.0, "measuredNodeSaving": 0.0,
   "predictedCrossZoneBytes": 0.0, "measuredCrossZoneBytes": 0.0, "predictedTrafficSaving": 0.0,
   "measuredTrafficSaving": 0.0, "unmeasuredMoves": 0, "predictedHotNodeHours": 12.0,
   "measuredHotNodeHours": 9.5, "gainByMoves": 41.5, "gainByRollouts": 7.25, "podsInherited": 30,
   "podsImproved": 4, "freeCrossZoneBytes": 1500000.0, "freeTrafficSaving": 78.84}}, "total":
   {"moves": {"request": {"succeeded": 1}}, "nodesEmptied": 0, "nodesRemoved": 0, "nodesRefilled":
   0, "predictedNodeSaving": 0.0, "measuredNodeSaving": 0.0, "predictedCrossZoneBytes": 0.0,
   "measuredCrossZoneBytes": 0.0, "predictedTrafficSaving": 0.0, "measuredTrafficSaving": 0.0,
   "unmeasuredMoves": 0, "predictedHotNodeHours": 12.0, "measuredHotNodeHours": 9.5, "gainByMoves":
   41.5, "gainByRollouts": 7.25, "podsInherited": 30, "podsImproved": 4, "freeCrossZoneBytes":
   1500000.0, "freeTrafficSaving": 78.84}, "emptied": {}, "countedUntil": 1798624809.0,
   "measuredUntil": 0.0}
pools.v1.json: |
  {"general": {"watchedSince": 1798000000.0, "size": 5, "newest": 1798400000.0, "came":
   1798400000.0, "went": 1798500000.0, "waitingSince": 1798550000.0, "floor": 4, "setbacks": 2,
   "floorUntil": 1798700000.0, "stayed": ["a"]}}
profiles.v1: eJyrVspLzE0tVrKKVirOyC/QL09N0q2AAwhTSQcil5Kka6AUC+TkZCaDtFQrGZqZmRoYADVbGhjoGAGxqaERkDaxAKoCyxkC5YyB4rqGOkamZkAqtrYWAHGWITM=
