"""Requests decide fit, and use decides heat."""

import pytest
from msgspec.structs import replace

from rescheduler.cluster.records.profiles import PARTS, UNKNOWN, Profiles, part_at
from rescheduler.cluster.records.telemetry import Use
from rescheduler.planner import as_drained, place_new, plan
from rescheduler.planner.state.history import History
from rescheduler.sandbox.objects import node, stateful_set
from tests.kit import cases as c
from tests.kit.daily import at, profile, profiled
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot

TWO = [node("a"), node("b")]
PACK = {"objective": "pack"}
MORNING, EVENING = at(3, high=2000, low=100), at(6, high=2000, low=100)


def app(name, on, cpu="10m", **more):
    return c.web(on, name, cpu=cpu, **more)


def reading(*uses):
    return {
        ("default", pod["metadata"]["name"]): Use(millicores, 2**26)
        for workload, millicores in uses
        for pod in c.pods_of(workload)
    }


def test_pods_that_peak_together_are_parted_and_those_that_take_turns_are_not():
    web, api = app("web", "a"), app("api", "a")
    assert planned(TWO, web, api, profiles=profiled((web, MORNING), (api, EVENING))).moves == []
    made = planned(TWO, web, api, profiles=profiled((web, MORNING), (api, MORNING)))
    assert (made.before.hot_node_hours, made.after.hot_node_hours) == (3, 0)
    assert [str(each) for each in made.heat.spells] == [
        "a runs at 100% from 09:00 to 12:00 UTC; after these moves, 50%"
    ]
    [move] = made.moves
    assert move.reason == "cools a from 100% to 50% of its CPU (from 09:00 to 12:00 UTC)"
    assert [each.criteria["cpu"] for each in move.alternatives] == [0, 0.5]
    assert [each.cpu for each in made.before.nodes] == [0.005, 0]


def test_a_spell_may_run_through_midnight():
    web = app("web", "a", annotations=c.PIN)
    [spell] = planned(TWO, web, profiles=profiled((web, at(7, 0, high=3800)))).heat.spells
    assert str(spell) == "a runs at 95% from 21:00 to 03:00 UTC"


def test_load_hot_sets_what_is_hot():
    web, api = app("web", "a"), app("api", "a")
    uses = profiled((web, 1200), (api, 1200))
    assert planned(TWO, web, api, profiles=uses).moves == []
    assert len(planned(TWO, web, api, profiles=uses, config={"load": {"hot": "50%"}}).moves) == 1


def test_cooling_starts_at_a_hot_node_and_goes_on_to_well_below_that():
    def peaks(each):
        apps = [app(f"app{n}", "a") for n in range(10)]
        made = planned(TWO, apps, profiles=profiled(*((one, each) for one in apps)))
        return made.before.nodes[0].peak_use, made.after.nodes[0].peak_use

    assert peaks(316) == (0.79, 0.79)
    assert peaks(324) == (0.81, 0.648)


def test_descheduler_225_idle_requests_are_no_heat():
    def cluster(idle_use):
        busy = [app(f"busy{n}", "a", "100m") for n in range(8)]
        idle = app("idle", "b", "3400m", annotations=c.PIN)
        usage = reading(*((each, 450) for each in busy), (idle, idle_use))
        return planned(TWO, busy, idle, usage=usage)

    assert max(each.peak_use for each in cluster(80).after.nodes) <= 0.7
    assert cluster(3400).moves == []


def test_uneven_requests_move_a_pod_only_while_its_use_is_unknown():
    apps = [app(f"app{n}", "a", "300m", memory="16Mi") for n in range(8)]
    assert planned(TWO, apps).moves
    assert planned(TWO, apps, profiles=profiled(*((each, 20) for each in apps))).moves == []


def test_a_workload_with_no_history_counts_by_its_requests():
    web, new = app("web", "a"), app("new", "a", "1")
    [load] = planned(node("a"), web, new, profiles=profiled((web, MORNING))).before.nodes
    assert load.cpu_use == at(3, high=0.75, low=0.275)


def test_a_short_history_counts_for_what_it_covers():
    web = app("web", "a", "2")
    uses = profiled((web, at(0, 1, high=400, low=UNKNOWN)), days=tuple(at(0, 1, high=1)))
    [load] = planned(node("a"), web, profiles=uses).before.nodes
    assert load.cpu_use == at(0, 1, high=0.1, low=None)


def test_memory_is_judged_by_its_peak():
    web, api = app("web", "a"), app("api", "a")
    assert planned(TWO, web, api, profiles=profiled((web, 0, 6000), (api, 0, 6000))).moves == []
    made = planned(TWO, web, api, profiles=profiled((web, 0, 8000), (api, 0, 8000)))
    assert "a uses 98% of its memory at its peak; after" in str(made.heat.spells[0])


@pytest.mark.parametrize(
    ("former", "share"),
    [("web-xxxxxxxxxx-xxxxx", 0.5), ("web-7d9f8-abcde", 0.5), ("web-agent-xxxxx", 0.0025)],
)
def test_a_workload_has_the_profile_of_its_own_former_pods_only(former, share):
    uses = Profiles({f"default/{former}": profile(2000)}, days=(7,) * PARTS)
    assert planned(node("a"), app("web", "a"), profiles=uses).before.nodes[0].peak_use == share


def test_the_members_of_a_stateful_set_have_their_own():
    uses = Profiles(
        {"default/db-0": profile(2000), "default/db-1": profile(400)}, days=(7,) * PARTS
    )
    made = planned(TWO, stateful_set("db", ["a", "b"]), profiles=uses)
    assert [each.peak_use for each in made.before.nodes] == [0.5, 0.1]


def test_a_rise_counts_for_the_present_part_and_a_replica_that_differs_for_all():
    web = app("web", "abb")
    first = ("default", c.pods_of(web)[0]["metadata"]["name"])

    def on_a(usage):
        return planned(TWO, web, profiles=profiled((web, 400)), usage=usage).before.nodes[0].cpu_use

    assert on_a(reading((web, 440))) == [0.1] * PARTS
    assert on_a(reading((web, 1000))) == at(part_at(NOW), high=0.25, low=0.1)
    assert on_a(reading((web, 400)) | {first: Use(2000, 2**26)}) == [0.5] * PARTS


@pytest.mark.parametrize("cause", ["system", "jobs", "stalls"])
def test_a_pod_leaves_a_node_that_has_its_own_load_at_the_same_hour(cause):
    web, base = app("web", "a"), app("base", "a", annotations=c.PIN)

    def moves(part):
        own = {"a": profile(at(part, high=2400, low=UNKNOWN), UNKNOWN)}
        return routes(
            planned(TWO, web, base, profiles=profiled((web, MORNING), (base, 400), **{cause: own}))
        )

    assert (moves(3), moves(0)) == ([("web", "a", "b")], [])


def test_heat_stacks_no_replicas_and_empties_no_zone():
    nodes = [node("a", zone="x"), node("b", zone="y"), node("c", zone="y"), node("d", zone="z")]
    web, base = app("web", "abd"), app("base", "a", annotations=c.PIN)
    assert planned(nodes, web, base, profiles=profiled((web, 1000), (base, 3000))).moves == []
    cooler = planned(
        nodes, node("e", zone="x"), web, base, profiles=profiled((web, 1000), (base, 3000))
    )
    assert routes(cooler) == [("web", "a", "e")]


def test_scarce_moves_cool_a_node_before_they_add_a_zone():
    nodes = [node(name, zone=zone) for name, zone in zip("abcde", "xxxyy", strict=True)]
    pairs = [app(f"pair{n}", "bc") for n in range(4)]
    hot = [app(f"hot{n}", "a") for n in range(4)]
    uses = profiled(*((each, 100) for each in pairs), *((each, 1300) for each in hot))
    assert planned(nodes, pairs, hot, profiles=uses, max_moves=2).after.hot_node_hours == 0


def test_packing_joins_only_pods_whose_peaks_fit_together():
    web, api = app("web", "a"), app("api", "b")

    def emptied(uses):
        return planned(TWO, web, api, profiles=uses, config=PACK).after.empty_nodes

    assert emptied(profiled((web, MORNING), (api, EVENING))) == 1
    assert emptied(profiled((web, MORNING), (api, MORNING))) == 0


def test_packing_by_a_short_history_takes_the_other_hours_by_requests():
    idle, busy = app("idle", "a", "3"), app("busy", "b")

    def emptied(rest, days):
        uses = profiled((idle, at(0, high=10, low=rest)), (busy, 2000), days=days)
        return planned(TWO, idle, busy, profiles=uses, config=PACK).after.empty_nodes

    assert (emptied(10, (1,) * PARTS), emptied(UNKNOWN, tuple(at(0, high=1)))) == (1, 0)


@pytest.mark.parametrize(
    ("state", "config", "moves"),
    [
        ("read", PACK, 1),
        ("reading", PACK, 0),
        ("failed", PACK, 0),
        ("reading", {}, 0),
        ("failed", {}, 1),
    ],
)
def test_no_gain_is_weighed_before_the_history_is_read(state, config, moves):
    cluster = (TWO, app("web", "a"), app("api", "b")) if config else (c.lopsided(), c.web())
    made = planned(cluster, profiles=Profiles(state=state), config=config, until_stable=False)
    assert len(made.moves) == moves
    assert moves or "until the history of use has been read" in refusal(made, "web").reason


@pytest.mark.parametrize("config", [{}, PACK])
@pytest.mark.parametrize(
    ("on_b", "on_c", "best"), [(MORNING, EVENING, "c"), (EVENING, MORNING, "b")]
)
def test_a_drained_pod_and_a_new_one_go_where_others_peak_at_another_hour(config, on_b, on_c, best):
    one, two = (app(name, name, annotations=c.PIN) for name in "bc")

    def taken(web):
        uses = profiled((web, MORNING), (one, on_b), (two, on_c))
        return snapshot(
            node("b"), node("c"), node("a", taints=[c.TAINT]), one, two, web, profiles=uses
        )

    drained = plan(
        as_drained(taken(app("web", "a")), ["a"]), policy(**config), History(), NOW, only_drain=True
    )
    assert routes(drained) == [("web", "a", best)]
    new = app("web", [None])
    [choice] = place_new(taken(new), policy(**config), NOW, [c.key(c.pods_of(new)[0])]).values()
    assert choice[0][0] == best


def test_a_pod_that_is_hot_anywhere_is_named_and_its_neighbours_leave():
    loop, web = app("loop", "a"), app("web", "a")
    made = planned(TWO, loop, web, profiles=profiled((loop, 3500), (web, 500)))
    assert routes(made) == [("web", "a", "b")]
    assert (
        refusal(made, "loop").reason == "it uses 88% of its node's CPU, and would make any node hot"
    )
    roomy = planned(node("a"), node("b", cpu=16), loop, profiles=profiled((loop, 3500)))
    assert routes(roomy) == [("loop", "a", "b")]


def test_a_pod_that_is_hot_anywhere_still_leaves_a_tainted_node():
    loop = app("loop", "a")
    made = planned(node("a", taints=[c.TAINT]), node("b"), loop, profiles=profiled((loop, 3500)))
    assert routes(made) == [("loop", "a", "b")]


def test_a_loop_that_takes_all_that_is_left_is_moved_once():
    loop, base = app("loop", "a"), app("base", "a", annotations=c.PIN)
    usage = reading((loop, 2500), (base, 1500))
    assert routes(planned(TWO, loop, base, usage=usage)) == [("loop", "a", "b")]
    heir = {"replacementUID": c.pods_of(loop)[0]["metadata"]["uid"]}
    arrived = c.move(loop, "a", "Succeeded", 3600, status=heir, **{"from": "elsewhere"})
    made = planned(TWO, loop, base, arrived, usage=usage)
    assert (made.moves, refusal(made, "loop").code) == ([], "hot-anywhere")


def test_with_no_use_nothing_is_said_of_heat():
    made = planned(TWO, c.web(), profiles=replace(Profiles(), warnings=("short",)))
    assert (made.heat, made.before.hot_node_hours, made.warnings[-1]) == (None, None, "short")
