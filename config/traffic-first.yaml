# Keeps as much traffic as it can off the network, and gives up other things for that:
#
#   - It fills nodes to their requests and does not even out load.
#   - It gathers replicas. All of a workload may end on one node, and fail with that node.
#   - It may load a Service's endpoints unevenly: near endpoints get all of a client's traffic.
#
# Fit, protections, disruption budgets and the pods' own constraints and preferences hold as ever.
balance: 0
allow:
  gathering: true
traffic:
  worthAMove: 500kB/s
  maxServerLoad: 0
search:
  effort: 12
  horizon: 350
