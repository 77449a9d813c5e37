// Requests by node, zone and tenant.

// With more nodes than this, their columns would be too thin to read.
const MOST_COLUMNS = 24;

// The room of a letter under a column, and the most letters that a label has.
const [LETTER, LONGEST_LABEL] = [7, 24];

// Node names tend to differ in the middle or at the end, and to share a domain.
function brief(name) {
  const host = name.split(".")[0];
  return host.length <= LONGEST_LABEL ? host : `…${host.slice(1 - LONGEST_LABEL)}`;
}

function nodeColumns(resource, label) {
  const nodes = [...plan.nodes].sort((a, b) => collator.compare(a.zone, b.zone) || collator.compare(a.name, b.name));
  const letters = largest(nodes.map((node) => brief(node.name).length));
  // Labels that would not fit side by side on a phone stand upright.
  const upright = letters * LETTER * nodes.length > 260;
  const named = (at, name) => (upright ? uprightUnderAxis : underAxis)(at, brief(name));
  return chart({
    label,
    footer: upright ? Math.max(letters * LETTER - 14, 0) : 0,
    span: nodes.length,
    high: Math.max(1, largest(nodes.flatMap((node) => node[resource]))),
    format: percent,
    caption: "Each node, by zone.",
    marks(x, y) {
      const slot = x(1) - x(0);
      const width = Math.min(slot * 0.36, 30);
      return nodes.map((node, n) => [
        ["before", "after"].map((side, i) => {
          const top = y(Math.max(node[resource][i], 0));
          return shape("rect", { class: side, x: x(n + 0.5) - 1 + i * 2 - (1 - i) * width, y: top, width, height: y(0) - top, rx: 2 });
        }),
        named(x(n + 0.5), node.name),
      ]);
    },
    tell(at) {
      const node = nodes[Math.floor(at)];
      return `${node.name}: ${node[resource].map(percent).join(" → ")}`;
    },
  });
}

function loadProfile(resource, label) {
  const sorted = [0, 1].map((side) => plan.nodes.map((node) => node[resource][side]).sort((a, b) => b - a));
  const span = plan.nodes.length;
  const steps = (loads) => loads.flatMap((load, n) => [[n, load], [n + 1, load]]);
  return chart({
    label,
    span,
    high: Math.max(1, sorted[0][0], sorted[1][0]),
    format: percent,
    caption: "Nodes from the busiest to the idlest. The flatter, the more even.",
    marks: (x, y) => [curve(steps(sorted[0]), "before", x, y), curve(steps(sorted[1]), "after", x, y), countAxis(x, span)],
    tell(at) {
      const n = Math.floor(at);
      return `Rank ${whole(n + 1)} of ${whole(span)}: ${sorted.map((loads) => percent(loads[n])).join(" → ")}`;
    },
  });
}

function loadCard() {
  const holder = el("div");
  const draw = plan.nodes.length > MOST_COLUMNS ? loadProfile : nodeColumns;
  const buttons = viewSwitch(holder, {
    CPU: () => draw("cpu", "CPU requests of the nodes, before and after"),
    Memory: () => draw("memory", "Memory requests of the nodes, before and after"),
  });
  return card("load", "Requests", el("div", { class: "heading" }, legend(), buttons), "", holder);
}

const loadColumns = [
  ...[["CPU", "cpu"], ["Memory", "memory"]].map(([title, key]) => ({
    title,
    kind: "gauge",
    show: (row) => bars(row[key], 1, change(row[key], percent)),
    by: (row) => row[key][0],
  })),
  { title: "Pods", kind: "number", show: (row) => change(row.pods, whole), by: (row) => row.pods[0] },
];
const zoned = plan.zones.length > 1;

const zonesCard = () =>
  card("zones", "Zones", legend(), "Requests as a share of all that the zone's nodes offer.",
    listing({
      rows: plan.zones,
      noun: "zone",
      words: (zone) => [zoneName(zone.name)],
      columns: [{ title: "Zone", kind: "name", show: (zone) => zoneName(zone.name) }, numberColumn("Nodes", "nodes"), ...loadColumns],
    }));

const nodesCard = () =>
  card("nodes", "Nodes", legend(), "Requests as a share of what each node offers, the fullest first.",
    listing({
      rows: [...plan.nodes].sort((a, b) => b.cpu[0] - a.cpu[0]),
      noun: "node",
      hint: "Filter by node or zone",
      words: (node) => [node.name, zoneName(node.zone), node.closed],
      columns: [
        { title: "Node", kind: "name", show: (node) => [node.name, node.closed && soft(" ", node.closed)], by: (node) => node.name },
        ...(zoned ? [{ title: "Zone", kind: "name", show: (node) => zoneName(node.zone) }] : []),
        ...loadColumns,
      ],
    }));

function tenantsCard() {
  const full = largest(plan.tenants.flatMap((tenant) => [tenant.holds, tenant.entitled]));
  const some = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${whole(names.length - 3)} more` : "");
  const about = "A tenant holds the larger of its shares of the cluster's CPU and memory. Moves change where it holds that, not how much.";
  return card("tenants", "Tenants", legend("Entitled", "Holds"), about,
    listing({
      rows: plan.tenants,
      noun: "tenant",
      hint: "Filter by tenant or namespace",
      words: (tenant) => [tenant.name, ...tenant.namespaces],
      columns: [
        textColumn("Tenant", "name"),
        { title: "Namespaces", kind: "name", show: (tenant) => some(tenant.namespaces) },
        {
          title: "Holds, and is entitled to",
          kind: "gauge",
          show: ({ holds, entitled }) => bars([entitled, holds], full, [finePercent(holds), soft(" / ", finePercent(entitled))], true),
          by: (tenant) => tenant.holds,
        },
        numberColumn("Misplaced pods", "misplaced"),
        numberColumn("Moves", "moves"),
      ],
    }));
}
