// The money: what is worth doing, the Services to route by zone, and the nodes that are held.

const moneyColumn = (key, prefix = () => "") => ({
  title: "A month",
  kind: "number",
  show: (row) => (row[key] === null ? "–" : prefix(row) + hundredths(row[key])),
  by: (row) => row[key] ?? 0,
});

// A column of money is left out where no row has a price.
const priced = (rows, key, prefix) => (rows.some((row) => row[key] !== null) ? [moneyColumn(key, prefix)] : []);

function worthDoingCard() {
  const rows = plan.worthDoing;
  const money = priced(rows, "saving", (row) => (row.bound ? "up to " : ""));
  return rows.length > 0 && card("worth-doing", "Worth doing", "", "", listing({
    rows,
    noun: "step",
    words: (row) => [row.action],
    columns: [textColumn("What", "action"), ...money,
      { title: "Effect", kind: "prose", show: (row) => row.effect + (row.assuming && `, ${row.assuming}`) },
      textColumn("Next", "nextStep", "prose")],
  }));
}

function routingDetail(row) {
  const lines = [
    row.blocker ? el("p", {}, `No patch: ${row.blocker}.`) : el("p", {}, el("code", {}, row.command)),
    row.moves.length > 0 && el("p", { class: "soft" },
      `With the patch alone the busiest endpoint is at ${hundredths(row.loadWithoutMoves)}. These moves follow it:`),
  ];
  return [lines, row.moves.length > 0 && el("ul", {}, row.moves.map((move) => el("li", {}, `${move.pod}: ${move.from} → ${move.to}`)))];
}

function routingCard() {
  const rows = plan.routing;
  const names = (row) => [row.service, ...row.otherServices];
  const about = "An endpoint's load is a multiple of an even share. Each row opens to its command and its moves.";
  return rows.length > 0 && card("routing", "What routing within zones would save", "", about, listing({
    rows,
    noun: "Service",
    words: names,
    detail: routingDetail,
    columns: [
      { title: "Service", kind: "name", show: (row) => names(row).join(", ") },
      numberColumn("Saves", "crossZoneBytesSaved", rate),
      ...priced(rows, "monthlySaving"),
      { title: "Busiest endpoint", kind: "number", show: (row) => change([row.loadBefore, row.loadAfter], hundredths), by: (row) => row.loadAfter },
      { title: "Moves", kind: "number", show: (row) => row.moves.length },
      { title: "Patch", kind: "prose", show: (row) => row.blocker || row.distribution },
    ],
  }));
}

function heldNodesCard() {
  const rows = plan.heldNodes;
  return rows.length > 0 && card("held", "Nodes that are not emptied", "", "", listing({
    rows,
    noun: "node",
    words: (row) => [row.node, row.code, row.reason],
    columns: [textColumn("Node", "node"), ...priced(rows, "monthlyCost"), textColumn("Why", "reason", "prose")],
  }));
}
