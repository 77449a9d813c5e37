// Who talks to whom: zone to zone, and workload to workload.

// A wider matrix would not fit, so the quieter zones share a last row and column.
const MOST_ZONES = 6;

function zoneMatrices() {
  const crossing = new Map(plan.zones.map((zone) => [zone.name, 0]));
  for (const [from, to, before, after] of plan.traffic.zones) {
    if (from !== to) for (const zone of [from, to]) crossing.set(zone, crossing.get(zone) + before + after);
  }
  const ranked = [...crossing.keys()].sort((a, b) => crossing.get(b) - crossing.get(a));
  const named = ranked.slice(0, ranked.length > MOST_ZONES ? MOST_ZONES - 1 : MOST_ZONES).sort(collator.compare);
  const labels = named.map(zoneName);
  if (ranked.length > named.length) labels.push(`${ranked.length - named.length} others`);
  const place = (zone) => (named.includes(zone) ? named.indexOf(zone) : named.length);
  const inside = (row, column) => row === column && row < named.length;

  const cells = [0, 1].map(() => labels.map(() => labels.map(() => 0)));
  for (const [from, to, ...rates] of plan.traffic.zones) {
    // Where the other zones meet, only what goes from one of them to another counts.
    if (from === to && !named.includes(from)) continue;
    rates.forEach((bytes, side) => (cells[side][place(from)][place(to)] += bytes));
  }
  // A cell of several zones is coloured by their mean, or it would always be the hottest.
  const size = (i) => (i < named.length ? 1 : ranked.length - named.length);
  const heat = (bytes, r, c) => (inside(r, c) ? 0 : bytes / (size(r) * (size(c) - (r === c))));
  const hottest = largest(cells.flatMap((rows) => rows.flatMap((row, r) => row.map((bytes, c) => heat(bytes, r, c)))));

  function cell(bytes, r, c) {
    const [amount, unit] = rate(bytes).split(" ");
    const td = el("td", { class: inside(r, c) ? "inside" : undefined }, bytes ? [amount, " ", el("small", {}, unit)] : soft("–"));
    td.style.setProperty("--share", heat(bytes, r, c) / (hottest || 1));
    return td;
  }
  return el("div", { class: "side-by-side" },
    [["Before", plan.before], ["After", plan.after]].map(([title, totals], side) =>
      el("div", { class: "scrolls" },
        el("h3", {}, title, soft(`: ${rate(totals.crossZoneBytes)} crosses zones`)),
        el("table", { class: labels.length > 4 ? "heat dense" : "heat" },
          el("tr", {}, el("th", {}, "from \\ to"), labels.map((label) => el("th", { scope: "col" }, label))),
          cells[side].map((row, r) =>
            el("tr", {}, el("th", { scope: "row" }, labels[r]), row.map((bytes, c) => cell(bytes, r, c))))))));
}

const zoneTrafficCard = () =>
  card("zone-traffic", "Traffic between zones", "",
    "From the client's zone to the server's, as kube-proxy routes it. Grey stays inside a zone.",
    zoneMatrices());

function trafficCard() {
  const { pairs, count } = plan.traffic;
  const title = "Who talks to whom";
  if (!count) {
    return card("traffic", title, "", "",
      el("p", { class: "soft" }, "This plan has no traffic data. Give --traffic FILE, or set prometheus.url in the config."));
  }
  const full = largest(pairs.flatMap((pair) => pair.nodes));
  const crossing = (heading, key) =>
    ({ title: heading, kind: "gauge", show: (pair) => bars(pair[key], full, change(pair[key], rate), true), by: (pair) => pair[key][0] });
  const about = `Workloads, by their traffic across ${zoned ? "zones" : "nodes"}.`
    + (count > pairs.length ? ` These are the first ${whole(pairs.length)} of ${whole(count)} pairs.` : "");
  return card("traffic", title, legend(), about,
    listing({
      rows: pairs,
      noun: "pair",
      hint: "Filter by workload",
      words: (pair) => [pair.client, pair.server],
      columns: [
        textColumn("Client", "client"),
        textColumn("Server", "server"),
        numberColumn("Traffic", "total", rate),
        ...(zoned ? [crossing("Across zones", "zones")] : []),
        crossing("Across nodes", "nodes"),
      ],
    }));
}
