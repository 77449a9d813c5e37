// The headline and the totals, and the order of the page.

const tile = (title, value, note, mood) =>
  el("div", { class: "tile" }, soft(title), el("strong", { class: mood }, value), soft(note));

// `better` is 1 where more is better, -1 where less is, and 0 where that depends on the objective.
function changeTile(title, [before, after], format, better) {
  if (format(before) === format(after)) return tile(title, format(after), before === after ? "unchanged" : "about the same");
  const mood = better && (Math.sign(after - before) === better ? "good" : "bad");
  return tile(title, format(after), `from ${format(before)}`, mood || undefined);
}

function savingTile() {
  const [before, after] = plan.bill;
  if (before === null) return tile("Monthly saving", "–", "set traffic.pricePerGB");
  const [saving, money] = [before - after, before < 1000 ? hundredths : whole];
  const note = `bill: ${money(before)} → ${money(after)}`;
  if (saving <= -0.005) return tile("Added monthly cost", money(-saving), note, "bad");
  return tile("Monthly saving", money(Math.abs(saving)), note, saving >= 0.005 ? "good" : undefined);
}

function tiles() {
  const both = (key) => [plan.before[key], plan.after[key]];
  const peak = (resource) => [0, 1].map((side) => largest(plan.nodes.map((node) => node[resource][side])));
  const [emptyBefore, emptyAfter] = both("emptyNodes");
  // A plan that empties nodes makes the others busier on purpose.
  const spreading = emptyAfter > emptyBefore ? 0 : 1;
  // Where use is known, uneven requests matter little.
  const evening = plan.heat ? 0 : spreading;
  const peakUse = () => [0, 1].map((side) => largest(plan.nodes.flatMap((node) => node.cpuUse[side])));
  const talks = plan.before.bytes > 0;
  return el("div", { class: "tiles" },
    plan.heat && changeTile("Hot node-hours a day", both("hotNodeHours"), whole, -spreading),
    plan.heat && changeTile("Most CPU used", peakUse(), percent, -spreading),
    changeTile("Most CPU requested", peak("cpu"), percent, -evening),
    !(talks && zoned) && changeTile("Most memory requested", peak("memory"), percent, -evening),
    !plan.heat && changeTile("Evenness of CPU", both("evenness"), hundredths, spreading),
    emptyAfter !== emptyBefore && changeTile("Empty nodes", both("emptyNodes"), whole, 1 - spreading),
    talks && changeTile("Traffic across nodes", both("crossNodeBytes"), rate, -1),
    talks && (zoned
      ? changeTile("Traffic across zones", both("crossZoneBytes"), rate, -1)
      : changeTile("Local share of traffic", both("localShare"), finePercent, 1)),
    ((talks && zoned) || plan.before.monthlyNodeCost !== null) && savingTile());
}

function header() {
  const count = counted(moves.length, "move");
  const headline = moves.length ? (plan.whole ? `A plan of ${count}` : `${count} in the next cycle`) : "Nothing moves";
  const links = { nodes: "Nodes", traffic: "Traffic", tenants: "Tenants", moves: "Moves", refusals: "Pods that stay" };
  const where = counted(plan.nodes.length, "node") + (zoned ? ` in ${plan.zones.length} zones` : "");
  document.title = `${headline} · rescheduler`;
  return el("header", {},
    el("div", { class: "masthead" },
      el("span", { class: "brand" }, "rescheduler plan"),
      el("nav", {}, Object.entries(links).map(([id, name]) => el("a", { href: `#${id}` }, name)))),
    el("h1", {}, headline),
    el("p", { class: "soft" },
      `${counted(plan.scored, "pod")} scored on ${where}; ${whole(plan.misplaced)} misplaced. `,
      `From ${plan.source}, ${plan.made}. Nothing was changed.`,
      !plan.whole && moves.length > 0 && " Add --until-stable for the whole sequence."));
}

const notes = (id, title, lines) =>
  lines.length > 0 && card(id, title, "", "", el("ul", {}, lines.map((line) => el("li", {}, line))));

fill(document.querySelector("main"),
  header(),
  worthDoingCard(),
  notes("warnings", "Warnings", plan.warnings),
  tiles(),
  notes("weak-points", "Single points of failure", plan.weakPoints),
  heatCard(),
  routingCard(),
  notes("advice", "What routing within nodes would save", plan.advice),
  heldNodesCard(),
  el("div", { class: "side-by-side" }, loadCard(), gainCard()),
  zoned && plan.traffic.count > 0 && zoneTrafficCard(),
  trafficCard(),
  zoned && zonesCard(),
  nodesCard(),
  tenantsCard(),
  movesCard(),
  worstPlacedCard(),
  refusalsCard());
