// Small pieces of the page, and numbers in words. All text reaches the page through `fill`.

const plan = JSON.parse(document.getElementById("data").textContent);

// A control or bidi character in a name could hide or reorder the text around it.
const printable = (text) =>
  String(text).replace(/[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

function fill(parent, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  parent.replaceChildren(...shown.map((child) => (child instanceof Node ? child : printable(child))));
  return parent;
}

function made(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  return fill(element, children);
}

// An attribute whose value is a function is the listener for the event of that name.
const el = (tag, attributes = {}, ...children) => made(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  made(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const soft = (...children) => el("span", { class: "soft" }, children);

function decimals(digits) {
  // A half rounds as it does in the terminal's table.
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => format(value).replace(/^-(?=[0.]+$)/, "");
}
const [whole, tenths, hundredths] = [0, 1, 2].map(decimals);
const percent = (share) => `${whole(share * 100)}%`;
const finePercent = (share) => `${tenths(share * 100)}%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const zoneName = (name) => name || "(no zone)";
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

function rate(value, digits = tenths) {
  for (const [unit, size] of [["GB/s", 1e9], ["MB/s", 1e6], ["kB/s", 1e3]]) {
    if (Math.abs(value) >= size) return `${digits(value / size)} ${unit}`;
  }
  return `${whole(value)} B/s`;
}

function change([before, after], format) {
  return format(before) === format(after) ? format(after) : [soft(format(before), " → "), format(after)];
}

// Two thin bars, one above the other, where `full` fills the track.
function bars(pair, full, label, wide = false) {
  const tracks = ["before", "after"].map((side, i) => {
    const bar = el("i", { class: side });
    bar.style.width = `${Math.min(100 * (pair[i] / (full || 1)), 100)}%`;
    return el("span", {}, bar);
  });
  return el("div", { class: wide ? "bars wide" : "bars" }, el("span", { class: "tracks" }, tracks), el("span", {}, label));
}

const legend = (first = "Before", second = "After") =>
  el("div", { class: "legend" },
    el("span", {}, el("i", { class: "before" }), first),
    el("span", {}, el("i", { class: "after" }), second));

const card = (id, title, aside, about, ...body) =>
  el("section", { class: "card", id },
    el("div", { class: "heading" }, el("h2", {}, title), aside),
    about && el("p", { class: "about" }, about),
    body);

// Buttons that each put their own view into `holder`. The first is shown at once.
function viewSwitch(holder, views) {
  const buttons = Object.entries(views).map(([name, draw]) => {
    const click = () => {
      for (const each of buttons) each.setAttribute("aria-pressed", each === button);
      fill(holder, draw());
    };
    const button = el("button", { click }, name);
    return button;
  });
  buttons[0].click();
  return buttons.length > 1 && el("div", { class: "switch" }, buttons);
}
