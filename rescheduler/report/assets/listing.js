// A table that filters, sorts and pages, so that only a page of rows is ever in the document.
//
// A column has a `title`, a `kind` (its CSS class), `show(row)`, and `by(row)` to sort by, where
// that is not what it shows. `words(row)` is what the filter searches, and `detail(row)` is what a
// click on the first cell opens.

const collator = new Intl.Collator("en", { numeric: true });

function listing({ rows, columns, noun, words, detail, hint = "Filter by name", pageSize = 10 }) {
  const state = { matching: rows, page: 0, column: null, descending: false };
  const [body, pager] = [el("tbody"), el("div", { class: "pager" })];
  const position = el("span", { class: "soft", role: "status" });
  const turn = (label, step) => el("button", { click: () => draw(state.page + step) }, label);
  const [previous, next] = [turn("Previous", -1), turn("Next", 1)];
  const filter = el("input", { type: "search", placeholder: hint, "aria-label": hint, input: select });
  const headings = columns.map((column) =>
    el("th", { class: column.kind, scope: "col" }, el("button", { click: () => sortBy(column) }, column.title)));
  let haystack;

  function sortBy(column) {
    const startsHigh = ["number", "gauge"].includes(column.kind);
    state.descending = state.column === column ? !state.descending : startsHigh;
    state.column = column;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[columns.indexOf(column)].setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    select();
  }

  function select() {
    const wanted = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (wanted.length) haystack ??= rows.map((row) => words(row).join(" ").toLowerCase());
    state.matching = rows.filter((_, i) => wanted.every((word) => haystack[i].includes(word)));
    if (state.column) {
      const key = state.column.by ?? state.column.show;
      const rising = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
      state.matching.sort((a, b) => (state.descending ? -1 : 1) * rising(key(a), key(b)));
    }
    draw(0);
  }

  function draw(page) {
    const [first, count] = [page * pageSize, state.matching.length];
    const shown = state.matching.slice(first, first + pageSize);
    state.page = page;
    fill(body, shown.map(line));
    fill(position, count ? `${whole(first + 1)}–${whole(first + shown.length)} of ${counted(count, noun)}` : `No ${noun} matches`);
    previous.disabled = page === 0;
    next.disabled = first + pageSize >= count;
  }

  function line(row) {
    const cells = columns.map((column) => el("td", { class: column.kind }, el("div", {}, column.show(row))));
    const tr = el("tr", {}, cells);
    if (detail) {
      const click = () => {
        const open = button.getAttribute("aria-expanded") === "true";
        button.setAttribute("aria-expanded", !open);
        if (open) return tr.nextSibling.remove();
        const inset = el("div", { class: "inset" }, detail(row));
        tr.after(el("tr", { class: "detail" }, el("td", { colspan: columns.length }, inset)));
      };
      const button = el("button", { class: "opens", "aria-expanded": false, click }, [...cells[0].firstChild.childNodes]);
      fill(cells[0], button);
    }
    return tr;
  }

  draw(0);
  return el("div", { class: "listing" },
    rows.length > pageSize && el("div", { class: "controls" }, filter, fill(pager, position, previous, next)),
    el("div", { class: "scrolls" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body)));
}

const textColumn = (title, key, kind = "name") => ({ title, kind, show: (row) => row[key] });
const numberColumn = (title, key, format = whole) =>
  ({ title, kind: "number", show: (row) => format(row[key]), by: (row) => row[key] });
