// Use by node and time of day.

const MOST_HEAT_ROWS = 20;
const PART_HOURS = 3;

function heatTable(nodes, side, title) {
  const starts = nodes[0].cpuUse[side].map((_, part) => `${String(part * PART_HOURS).padStart(2, "0")}h`);
  const cell = (share) => {
    if (share === null) return el("td", { class: "inside", title: "Not measured" }, "–");
    const made = el("td", { class: share > plan.heat.hot ? "hot" : undefined }, whole(share * 100));
    made.style.setProperty("--share", Math.min(share / plan.heat.hot, 1) ** 3);
    return made;
  };
  return el("div", { class: "scrolls" },
    el("h3", {}, title, soft(` ${counted(plan[["before", "after"][side]].hotNodeHours, "hot node-hour")} a day`)),
    el("table", { class: "heat hours" },
      el("tr", {}, el("th"), starts.map((start) => el("th", {}, start)), el("th", {}, "Mem")),
      nodes.map((node) =>
        el("tr", {}, el("th", { title: node.name }, brief(node.name)), node.cpuUse[side].map(cell), cell(node.memoryUse[side])))));
}

function heatCard() {
  if (!plan.heat) return false;
  const peak = (node) => largest([...node.cpuUse.flat(), ...node.memoryUse]);
  const nodes = [...plan.nodes].sort((a, b) => peak(b) - peak(a)).slice(0, MOST_HEAT_ROWS);
  const shown = nodes.length < plan.nodes.length ? `The ${nodes.length} hottest of ${whole(plan.nodes.length)} nodes. ` : "";
  const about = `${shown}CPU in use in each three hours of the day (UTC), and the peak of memory, in percent. Above ${percent(plan.heat.hot)} is hot.`;
  return card("heat", "Heat", "", about,
    el("div", { class: "side-by-side" }, heatTable(nodes, 0, "Before"), heatTable(nodes, 1, "After")),
    plan.heat.lines.length > 0 && el("ul", {}, plan.heat.lines.map((line) => el("li", {}, line))));
}
