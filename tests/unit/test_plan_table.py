"""What `rescheduler plan` prints for a person."""

import io
import re
import sys

import pytest
from msgspec.structs import replace

from rescheduler.planner import HeldNode
from rescheduler.report import plan_tables
from rescheduler.sandbox.objects import deployment, node, pod
from tests.kit import cases, reports, routing
from tests.kit.command import command, on_a_terminal
from tests.kit.planning import planned

CLOUD = [f"ip-10-0-{n}-17.eu-west-1.compute.internal" for n in (1, 2)]


@pytest.fixture
def printed(cli, monkeypatch, tmp_path):
    def printed(case, width=120):
        monkeypatch.setenv("COLUMNS", str(width))
        result = cli("plan", *reports.arguments(tmp_path, case))
        assert result.status == 0, result.err
        return result

    return printed


@pytest.mark.parametrize("width", [80, 120, 200])
@pytest.mark.parametrize("nodes", [["a", "b"], CLOUD])
def test_lines_fit_and_no_name_is_cut(printed, nodes, width):
    apps = [deployment(f"recommendation-service-{i}", nodes[:1], cpu="700m") for i in range(4)]
    cluster = [node(name) for name in nodes], apps, cases.ballast(nodes[0], cpu=1)
    out = printed(reports.Case(cluster), width).out
    assert max(map(len, out.splitlines())) <= width
    moves = planned(cluster).moves
    assert moves
    for move in moves:
        assert {move.pod, move.origin, move.target} <= set(out.split())
        assert move.reason in " ".join(out.split())


def test_it_ends_with_the_totals_and_the_saving(printed):
    out = " ".join(printed(reports.demo()).out.split())
    assert re.search(r"Traffic across zones 14\d\.\d MB/s \S+ .?B/s", out)
    assert re.search(r"\d+ moves\. That saves [\d,.]+ a month\. Nothing was changed\.$", out)


def test_refusals_are_grouped_with_the_costliest_reason_first(printed):
    pinned = [cases.web(name=name, annotations=cases.PIN) for name in ("x", "y")]
    bare = [pod(f"bare-{i}", "a") for i in range(3)]
    out = printed(reports.Case([cases.lopsided(), pinned, bare])).out
    rows = re.findall(r"^([a-z-]+) +(\d+) +(\d+) ", out, re.MULTILINE)
    assert rows == [("pinned", "2", "2"), ("ownerless", "3", "0"), ("kube-system", "1", "0")]


def test_a_terminal_gets_the_first_moves_and_a_pipe_gets_all(printed, monkeypatch):
    monkeypatch.setattr(plan_tables, "_MOST_MOVES", 1)
    case = reports.Case([node("a"), node("b"), [cases.web(name=name, cpu=1) for name in "wxyz"]])
    assert printed(case).out.count("surge") == 2
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = printed(case).out
    assert (out.count("surge"), "... and 1 more" in out) == (1, True)


@pytest.mark.parametrize("width", [80, 400])
def test_markup_and_escape_codes_stay_text(printed, width):
    result = printed(reports.hostile(), width)
    shown = reports.MARKUP.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
    for name in ("default/app", "a", "b", 'evict: "'):
        assert name + shown in " ".join(result.out.split())
    assert f"Tenant t{shown}" in result.err
    assert (result.out + result.err).replace("\n", "").isprintable()


def test_an_ascii_locale_gets_ascii(printed, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", out)
    printed(reports.Case([cases.lopsided(), cases.web(annotations={"rescheduler.io/evict": "né"})]))
    assert b'evict: "n\\xe9"' in out.buffer.getvalue()


async def test_progress_goes_to_standard_error_only_if_that_is_a_terminal(tmp_path):
    arguments = "plan", *reports.arguments(tmp_path, reports.demo())
    quiet, (shown, out) = await command(*arguments), await on_a_terminal(*arguments)
    assert (quiet.err, quiet.out) == ("", out)
    assert "Planning for 18 pods" in shown


def dear():
    """Routing saves 2,102.40 a month, and a StatefulSet holds a node of 146.00."""
    plan = planned(routing.cluster(), flows=routing.FLOWS, config={"traffic": {"pricePerGB": 0.02}})
    held = HeldNode(
        "db-1", "statefulset", "it runs db-0", 146.0, "db-0", "allow.statefulSets: true"
    )
    return replace(plan, held_nodes=[held])


@pytest.mark.parametrize("width", [80, 160])
def test_it_opens_with_what_is_worth_doing_by_money(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    plan_tables.print_plan(plan := dear(), whole=True)
    lines = capsys.readouterr().out.splitlines()
    out = " ".join(" ".join(lines).split())
    assert re.match(r"Worth doing.*1. Route 1 Service.*?2,102.40 a month. Patch default/api", out)
    assert re.search(r"2. Set allow.statefulSets.*up to 146.*explain node/", out)
    assert re.search(r"default/api .*1.00 -> 1.00.*PreferClose.*db-1 .*it runs db-0", out)
    # The command stays whole, so that it can be copied.
    assert [line.strip() for line in lines if len(line) > width] in ([], [plan.routing[0].command])
    assert plan.advice[0] not in out
