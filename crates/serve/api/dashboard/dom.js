// Builds the page. Strings only ever become text nodes, so nothing that a function says can become markup.

export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

/** Leaves unchanged text alone, so that a selection in it lasts. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows a message, or hides its place if there is none. */
export function say(element, message) {
  setText(element, message ?? "");
  element.hidden = !message;
}

export function notice(kind = "bad") {
  return h("p", { class: `notice ${kind}`, role: kind === "bad" ? "alert" : "status", hidden: true });
}

export function section(title, ...children) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);
}

let fields = 0;

export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  const help = hint && h("small", { id: `${control.id}-help` }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

/**
 * A table that is kept up to date in place, so that the focus stays where it is. A column has a `title`, and
 * either `text(item)`, or `make(item)` for a cell that is built once and may have an `update(element, item)`.
 */
export function liveTable(label, columns, keyOf, whenEmpty) {
  const body = h("tbody");
  const head = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const table = h("table", { "aria-label": label, hidden: true }, h("thead", {}, h("tr", {}, head)), body);
  const empty = h("p", { class: "empty", hidden: true }, whenEmpty);
  let rows = new Map();

  function show(items) {
    const make = (item) => h("tr", {}, columns.map((column) => h("td", { class: column.kind }, column.make?.(item))));
    const before = rows;
    rows = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? make(item)]));
    for (const [key, row] of before) if (!rows.has(key)) row.remove();
    const focused = document.activeElement;
    items.forEach((item, place) => {
      const row = rows.get(keyOf(item));
      columns.forEach(({ text, update }, index) => {
        if (text) setText(row.cells[index], text(item));
        update?.(row.cells[index].firstChild, item);
      });
      if (body.children[place] !== row) body.insertBefore(row, body.children[place] ?? null);
    });
    if (focused !== document.activeElement && focused.isConnected) focused.focus();
    table.hidden = items.length === 0;
    empty.hidden = items.length > 0;
  }
  return { element: h("div", { class: "scroll" }, table, empty), show };
}

/** A form whose `submit` runs once at a time, with its failure shown in `failure`. */
export function form(failure, submit, ...children) {
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    say(failure, null);
    await submit().catch((error) => say(failure, error.message));
    isBusy = false;
  }
  return h("form", { onsubmit }, ...children);
}

/** Asks before something that cannot be undone. */
export function confirmed(question, action) {
  const buttons = [h("button", { value: "" }, "Cancel"), h("button", { value: "yes", class: "danger" }, action)];
  const content = h("form", { method: "dialog" }, h("p", {}, question), h("div", { class: "actions" }, buttons));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": question }, content));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
