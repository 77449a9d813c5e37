// The moves, what they gain, and the pods that stay.

const moves = plan.moves.map((move, i) => ({ ...move, number: i + 1 }));

// A cloud's nodes share a long domain, which would fill the table and tell nothing.
const domains = new Set(plan.nodes.map((node) => node.name.match(/\.[a-z].*/)?.[0] ?? ""));
const domain = domains.size === 1 ? [...domains][0] : "";
const host = (name) => name.slice(0, name.length - domain.length);
const nodeColumn = (title, key) => ({ title, kind: "host", show: (move) => host(move[key]) });

function runningTotal(start, steps) {
  let total = start;
  return [start, ...steps.map((step) => (total += step))];
}

function moveCurve({ label, values, format, caption, words }) {
  const span = moves.length;
  const [dip, high] = [largest(values.map((value) => -value)), largest(values)];
  return chart({
    label,
    span,
    // A group may lose a little before it gains, which deserves no stretch of the axis.
    low: dip > high / 50 ? -dip : 0,
    high,
    format,
    caption,
    marks: (x, y) => [curve(values.map((value, n) => [n, value]), "after", x, y), countAxis(x, span)],
    tell: (at) => `After ${counted(Math.round(at), "move")}: ${words(values[Math.round(at)])}`,
  });
}

function gainCard() {
  const title = "Gain against moves";
  if (!moves.length) return card("gain", title, "", "", el("p", { class: "soft" }, "Nothing moves."));
  const gains = runningTotal(0, moves.map((move) => move.gain));
  const most = gains.findIndex((gain) => gain >= 0.8 * gains.at(-1));
  const views = {
    Gain: () => moveCurve({
      label: "The fall in the cluster cost after each move",
      values: gains,
      format: short,
      caption: "The fall in the cluster cost." + (most > 0 && most < moves.length ? ` 80% of it takes ${counted(most, "move")}.` : ""),
      words: (gain) => `a gain of ${tenths(gain)}`,
    }),
  };
  if (plan.before.bytes) {
    views.Traffic = () => moveCurve({
      label: "Traffic across nodes after each move",
      values: runningTotal(plan.before.crossNodeBytes, moves.map((move) => -move.saved)).map((bytes) => Math.max(bytes, 0)),
      format: (bytes) => rate(bytes, short),
      caption: "Traffic across nodes, as the moves are made.",
      words: (bytes) => `${rate(bytes)} across nodes`,
    });
  }
  const holder = el("div");
  return card("gain", title, viewSwitch(holder, views), "", holder);
}

function moveDetail(move) {
  const terms = Object.entries(move.gains).sort((a, b) => b[1] - a[1]);
  const group = moves.filter((other) => move.group !== null && other.group === move.group);
  const role = (node) => (node === move.from ? " (from)" : node === move.to ? " (to)" : "");
  const number = (text) => el("td", { class: "number" }, text);
  return [
    el("p", {},
      terms.length > 0 && `Gain by term: ${terms.map(([name, gain]) => `${name} ${hundredths(gain)}`).join(", ")}. `,
      `Tenant: ${move.tenant}. `,
      group.length > 1 && `It is one of ${whole(group.length)} moves that pay off together, from move ${whole(group[0].number)}.`),
    el("div", { class: "scrolls" }, el("table", {},
      el("tr", {}, el("th", {}, "Node"),
        [...plan.criteria, "Closeness", "Traffic", "Score", "Gain"].map((name) => el("th", { class: "number" }, name))),
      move.matrix.map(([node, criteria, closeness, traffic, score, gain]) =>
        el("tr", {}, el("td", { class: "name" }, el("div", {}, host(node), soft(role(node)))),
          [...criteria, closeness].map(hundredths).map(number),
          [whole(traffic), hundredths(score), tenths(gain)].map(number))))),
  ];
}

function movesCard() {
  const about = "A surge starts the replacement before it evicts the pod. Open a move for the nodes that it compared."
    + (domain && ` Node names end in ${domain}.`);
  if (!moves.length) return card("moves", "Moves", "", "", el("p", { class: "soft" }, "Nothing moves."));
  return card("moves", "Moves", "", about,
    listing({
      rows: moves,
      noun: "move",
      pageSize: 25,
      hint: "Filter by pod, node, tenant or reason",
      words: (move) => [move.pod, move.from, move.to, move.tenant, move.method, move.reason],
      detail: moveDetail,
      columns: [
        { ...numberColumn("#", "number"), kind: "word" },
        textColumn("Pod", "pod"),
        nodeColumn("From", "from"),
        nodeColumn("To", "to"),
        textColumn("How", "method", "word"),
        numberColumn("Gain", "gain", tenths),
        textColumn("Why", "reason", "prose"),
      ],
    }));
}

const refusedPods = (group) => [
  group.count > group.pods.length
    && el("p", { class: "soft" }, `The first ${whole(group.pods.length)} of ${whole(group.count)}. rescheduler plan -o json lists them all.`),
  listing({
    rows: group.pods,
    noun: "pod",
    hint: "Filter by pod or reason",
    words: ([pod, reason]) => [pod, reason],
    columns: [
      textColumn("Pod", 0),
      textColumn("Why it stays", 1, "prose"),
      { title: "A move would gain", kind: "number", show: ([, , gain]) => (gain ? tenths(gain) : soft("–")), by: ([, , gain]) => gain ?? 0 },
    ],
  }),
];

const worstPlacedCard = () =>
  plan.worstPlaced.length > 0 && card("worst", "Worst placed", "", "The misplaced pods whose node scores lowest, from 0 to 1, among those that they fit on.",
    listing({
      rows: plan.worstPlaced,
      noun: "pod",
      pageSize: plan.worstPlaced.length,
      columns: [
        textColumn("Pod", "pod"),
        textColumn("Node", "node"),
        { title: "Score", kind: "number", show: ({ score }) => score.toFixed(2), by: ({ score }) => score },
        textColumn("Criterion at fault", "criterion", "word"),
      ],
    }));

function refusalsCard() {
  const title = "Pods that stay";
  if (!plan.refused.length) return card("refusals", title, "", "", el("p", { class: "soft" }, "No pod is held back."));
  return card("refusals", title, "", "Every protected pod, and every other that stays although a move would pay. Open a reason for its pods.",
    listing({
      rows: plan.refused,
      noun: "reason",
      pageSize: plan.refused.length,
      detail: refusedPods,
      columns: [
        textColumn("Reason", "code", "word"),
        numberColumn("Pods", "count"),
        numberColumn("Worth moving", "misplaced"),
        { title: "For example", kind: "prose", show: ({ pods: [[pod, reason]] }) => [soft(pod, ": "), reason], by: (group) => group.pods[0][1] },
      ],
    }));
}
