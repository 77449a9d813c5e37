"""The costs of what a pod declares, in the two upper tiers.

Those of hard constraints between pods come with their filters, in `filters/inter_pod.py`.
"""

from collections.abc import Iterator

from rescheduler.cluster.records.selectors import Taint
from rescheduler.planner.costs.terms import CostTerms, NodeConstraint
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.filters.rules import Constraint, Rule
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.state.pod_classes import PodClass

# As the scheduler ranks them: a spread like an affinity of full weight, and a taint by 3 to 2.
SOFT_SPREAD_WEIGHT, SOFT_TAINT_WEIGHT = 100, 150


def _taint(taint: Taint) -> Constraint:
    name = f"the taint {taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
    return Constraint(f"leaves a node with {name}", f"runs under {name}")


def _node_constraints(filters: NodeFilters, pod_class: PodClass) -> Iterator[NodeConstraint]:
    spec = pod_class.spec
    if spec.node_selector or spec.node_affinity:
        name = "its required node affinity" if spec.node_affinity else "its node selector"
        yield NodeConstraint(Constraint.named(name), 0, ~filters.selected(spec))
    for each in spec.preferred_nodes:
        term = each.preference
        keys = sorted({test.key for test in (term.match_expressions or term.match_fields or ())})
        name = f"its preferred node affinity on {' and '.join(keys)}"
        yield NodeConstraint(Constraint.named(name), each.weight, ~filters.nodes.matching([term]))
    # Admission may add a toleration, and the template may have gained one.
    tolerations = (*pod_class.running.tolerations, *spec.tolerations)
    for hard, weight in ((True, 0), (False, SOFT_TAINT_WEIGHT)):
        for taint, _ in filters.untolerated(tolerations, hard=hard):
            if nodes := filters.taints.nodes(taint, filters.selected(spec)):
                yield NodeConstraint(_taint(taint), weight, nodes)


def node_constraints(terms: CostTerms, _: int) -> None:
    """Costs a node that breaks a pod's node affinity, required or preferred, or has a taint."""
    terms.node_constraints.append(_node_constraints)


def preferred_affinity(terms: CostTerms, _: int) -> None:
    """Costs its weight for each preferred pod affinity that no pod of the domain meets."""
    rules, affinities = terms.rules, []
    for c, pod_class in rules.declaring:
        for term in (term for term in pod_class.spec.affinity if term.weight):
            if rules.short_lived[c]:
                continue
            sought = rules.lasting(rules.matched(pod_class.namespace, term))
            label = term.topology_key
            rule = Rule(a.ATTRACT, sought, rules.key(label), tier=term.weight)._replace(
                matches_itself=c in rules.sets.members(sought),
                constraint=rules.constraint("its preferred pod affinity", label),
            )
            rules.add([c], rule)
            affinities.append((c, rule))
    rules.anchor(affinities)


def preferred_anti_affinity(terms: CostTerms, _: int) -> None:
    """Costs its weight for each pair of pods that share a domain against a preference."""
    terms.rules.repel(hard=False)


def soft_spread(terms: CostTerms, _: int) -> None:
    """Costs the pods by which a domain exceeds the skew of a ScheduleAnyway spread constraint."""
    rules, unlabelled = terms.rules, int(terms.settings["loses_preference"][0])
    declared = (rule for c, *_, rule in rules.spreads(hard=False) if not rules.short_lived[c])
    for rule in dict.fromkeys(declared):
        counted = rules.lasting(rule.set)
        costly = rule._replace(set=counted, tier=SOFT_SPREAD_WEIGHT, failure=unlabelled)
        rules.add(rules.sets.members(counted), costly)
