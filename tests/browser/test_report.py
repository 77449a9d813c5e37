"""The report, as a person sees and uses it."""

import re

import pytest
from playwright.sync_api import expect

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.sandbox import objects
from rescheduler.sandbox.objects import node
from tests.kit import reports, routing

ROWS = "> .listing > .scrolls > table > tbody > tr:not(.detail)"


def rows(page, section):
    return page.locator(f"#{section} {ROWS}").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def tile(page, title):
    return page.locator(".tile", has_text=title).locator("strong").inner_text()


def spills_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_shows_the_plan(written, visit, cluster, scheme, pytestconfig):
    report = written(cluster)
    plan, page = report.plan, visit(report, color_scheme=scheme)
    expect(page.locator("h1")).to_have_text(f"A plan of {len(plan['moves']):,} moves")
    assert tile(page, "Evenness") == f"{plan['after']['evenness']:.2f}"
    assert tile(page, "across nodes") == byte_rate(plan["after"]["crossNodeBytes"])
    busiest = max(plan["before"]["nodes"], key=lambda each: round(each["cpu"], 4))
    assert rows(page, "nodes")[0][0] == busiest["node"]
    assert rows(page, "traffic")
    assert rows(page, "tenants")
    for chart in ("load", "gain"):
        expect(page.locator(f"#{chart} svg .after").first).to_be_visible()
    assert not re.search(
        r"NaN|undefined|Infinity|\[object|>-0\.0<", page.locator("main").inner_html()
    )
    assert not spills_sideways(page)
    # However large the cluster, the document holds only a page of each table.
    assert page.locator("*").count() < 2500
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red > 128) == (scheme == "light")
    if folder := pytestconfig.option.shots:
        page.screenshot(path=folder / f"{cluster}-{scheme}.png", full_page=True)


def test_paging_reaches_every_move_with_its_reason(written, visit, cluster):
    report = written(cluster)
    seen = (
        visit(report)
        .locator("#moves")
        .evaluate("""card => {
            const next = card.querySelector('.pager button:last-child'), seen = [];
            while (true) {
                for (const {cells} of card.querySelectorAll('tbody tr'))
                    seen.push([1, 2, 3, 6].map(i => cells[i].textContent));
                if (!next || next.disabled) return seen;
                next.click();
            }
        }""")
    )
    assert seen == [
        [m["pod"], *(m[end].removesuffix(reports.DOMAIN) for end in ("from", "to")), m["reason"]]
        for m in report.plan["moves"]
    ]


def test_it_fits_a_phone(written, visit, cluster):
    page = visit(written(cluster), width=390)
    expect(page.locator("#load svg .after").first).to_be_visible()
    assert not spills_sideways(page)


def test_the_shops_zones_money_and_tenants(written, visit):
    report = written("demo")
    page = visit(report)
    assert tile(page, "Monthly saving") == f"{report.plan['monthlySaving']:,.0f}"
    client, server, total, across_zones, _ = rows(page, "traffic")[0]
    assert (client, server, total) == ("shop/cart", "shop/redis", "60.0 MB/s")
    assert across_zones == "60.0 MB/s → 0 B/s"
    from_a = page.locator(".heat").first.locator("tr").nth(1).locator("td").all_inner_texts()
    assert from_a == ["3.0 MB/s", "100.0 MB/s", "45.0 MB/s"]
    assert [row[0] for row in rows(page, "zones")] == ["zone-a", "zone-b", "zone-c"]
    assert {row[0] for row in rows(page, "tenants")} == {"shop", "payments", "analytics"}


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 390)])
def test_the_heat_map_marks_the_hot_hours_before_and_after(
    written, visit, scheme, width, pytestconfig
):
    report = written("hot")
    page = visit(report, color_scheme=scheme, width=width)
    before, after = (page.locator("#heat table").nth(side).locator("td.hot") for side in (0, 1))
    assert (report.plan["before"]["hotNodeHours"], before.count(), after.count()) == (24, 8, 0)
    expect(page.locator("#heat li").first).to_contain_text("n21 runs at 100% from 15:00 to 18:00")
    assert not spills_sideways(page)
    if folder := pytestconfig.option.shots:
        page.screenshot(path=folder / f"hot-{scheme}-{width}.png", full_page=True)


def test_a_move_opens_to_the_nodes_that_it_compared(written, visit):
    report = written("demo")
    page, move = visit(report), report.plan["moves"][0]
    page.locator("#moves .opens").first.click()
    compared = page.locator("#moves .inset td.name").all_inner_texts()
    assert compared[:2] == [f"{move['from']} (from)", f"{move['to']} (to)"]
    page.locator("#moves .opens").first.press("Enter")
    expect(page.locator("#moves .inset")).to_have_count(0)


def test_a_chart_switches_and_tells_the_value_under_the_pointer(written, visit):
    report = written("demo")
    page = visit(report)
    page.get_by_role("button", name="Memory").first.click()
    expect(page.locator("#load svg .after").first).to_be_visible()
    page.locator("#load svg").hover(position={"x": 70, "y": 100})
    old, new = (report.plan[side]["nodes"][0]["memory"] for side in ("before", "after"))
    expect(page.locator("#load .readout")).to_have_text(f"a1: {old:.0%} → {new:.0%}")
    page.locator("#gain").get_by_role("button", name="Traffic").click()
    chart = page.locator("#gain svg")
    expect(chart.locator(".after").first).to_be_visible()
    chart.hover(position={"x": chart.bounding_box()["width"] - 2, "y": 100})
    expect(page.locator("#gain .readout")).to_contain_text(tile(page, "across nodes"))


def test_one_of_5000_nodes_and_of_thousands_of_moves_can_be_found(written, visit):
    report = written("nodes-5000")
    page, moves = visit(report), report.plan["moves"]
    assert len(moves) >= 2000
    expect(page.locator("#nodes [role=status]")).to_have_text("1\N{EN DASH}10 of 5,000 nodes")
    page.locator("#nodes input").fill(moves[-1]["to"].upper())
    assert [row[0] for row in rows(page, "nodes")] == [moves[-1]["to"]]

    page.locator("#moves").get_by_role("button", name="Next").click()
    page.locator("#moves input").fill(f"{moves[-1]['to']} {moves[-1]['pod']}")
    assert rows(page, "moves")[-1][:2] == [f"{len(moves):,}", moves[-1]["pod"]]
    page.locator("#moves input").fill("no-such-pod")
    expect(page.locator("#moves [role=status]")).to_have_text("No move matches")
    page.locator("#moves input").fill("")
    for pick in (max, min):
        page.locator("#moves").get_by_role("button", name="Gain").click()
        gain = float(rows(page, "moves")[0][5].replace(",", ""))
        assert gain == pytest.approx(pick(move["gain"] for move in moves), abs=0.051)


def test_refusals_are_counted_by_reason_and_open_to_their_pods(written, visit):
    report = written("nodes-5000")
    page, refused = visit(report), report.plan["refused"]
    codes = [each["code"] for each in refused]
    counts = {code: count for code, count, *_ in rows(page, "refusals")}
    assert counts == {code: f"{codes.count(code):,}" for code in set(codes)}
    pinned = max((r for r in refused if r["code"] == "pinned"), key=lambda r: r["gain"] or 0)
    page.get_by_role("button", name="pinned").click()
    page.locator("#refusals .inset input").fill(pinned["pod"])
    expect(page.locator("#refusals .inset tbody tr")).to_contain_text([pinned["reason"]])


def test_many_zones_share_a_row_and_still_add_up(written, visit):
    report = written("nodes-5000")
    matrix = visit(report).locator(".heat").first
    expect(matrix).to_contain_text("4 others")
    cells = [text.split() for text in matrix.locator("td:not(.inside)").all_inner_texts()]
    total = sum(float(size) * {"MB/s": 1e6, "GB/s": 1e9}[unit] for size, unit in cells)
    assert total == pytest.approx(report.plan["before"]["crossZoneBytes"], rel=0.02)


def test_markup_stays_text(tmp_path, visit):
    page = visit(reports.write(tmp_path, reports.hostile()))
    for button in page.locator(".opens").all():
        button.click()
    shown = reports.MARKUP.replace("\x1b", "\\u{1b}").replace("\u202e", "\\u{202e}")
    for section in ("warnings", "zone-traffic", "zones", "nodes", "tenants", "moves", "refusals"):
        expect(page.locator(f"#{section}")).to_contain_text(shown)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_page_lets_no_markup_style_or_request_in(written, visit, problems):
    page = visit(written("demo"))
    refused = page.evaluate("""async () => {
        const refused = new Set();
        const three = new Promise(done => addEventListener('securitypolicyviolation', event => {
            if (refused.add(event.effectiveDirective).size === 3) done();
        }));
        try { document.body.innerHTML = '<b>'; } catch {}
        document.head.append(Object.assign(document.createElement('style'), {textContent: 'b{}'}));
        await fetch('data:,x').catch(() => {});
        await Promise.race([three, new Promise(done => setTimeout(done, 10000))]);
        return [...refused].sort();
    }""")
    assert refused == ["connect-src", "require-trusted-types-for", "style-src-elem"]
    problems.clear()


def test_a_cluster_with_nothing_to_move(tmp_path, visit):
    page = visit(reports.write(tmp_path, reports.Case([node("only")], flags=())))
    expect(page.locator("h1")).to_have_text("Nothing moves")
    expect(page.locator("#traffic")).to_contain_text("no traffic data")
    expect(page.locator("#warnings")).to_contain_text("there is nothing to move")
    assert not re.search("NaN|undefined", page.locator("main").inner_html())


def test_without_scripts_it_says_what_to_do(written, visit):
    page = visit(written("demo"), java_script_enabled=False)
    assert "open it in a browser that runs JavaScript" in page.inner_text("main")


def test_it_opens_with_what_is_worth_doing_and_a_service_opens_to_its_patch(tmp_path, visit):
    report = reports.write(tmp_path, reports.Case(routing.cluster(), routing.FLOWS))
    page = visit(report)
    assert page.locator("section.card").first.get_attribute("id") == "worth-doing"
    assert rows(page, "worth-doing")[0][:2] == ["Route 1 Service within zones", "2,102.40"]
    page.locator("#routing button.opens").click()
    assert page.locator("#routing code").inner_text() == report.plan["routing"][0]["command"]


def test_a_clouds_node_names_are_whole_under_their_columns(tmp_path, visit):
    hosts = [f"ip-10-0-{n % 3}-{n}" for n in range(18)]
    cluster = [objects.node(host + reports.DOMAIN) for host in hosts]
    page = visit(reports.write(tmp_path, reports.Case(cluster)))
    page.locator("svg rect").first.wait_for(state="attached")
    assert set(hosts) <= set(page.locator("svg text").all_text_contents())
