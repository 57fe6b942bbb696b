"use strict";

const PAGE = 24;

function fillInAddress() {
  const top = new URL("..", document.currentScript.src);
  const address = top.protocol === "file:" ? decodeURIComponent(top.pathname) : top.href;
  for (const place of document.querySelectorAll(".site")) place.textContent = address;
}

function offerCopies() {
  for (const box of document.querySelectorAll(".copyable")) {
    const [code, button] = box.querySelectorAll("code, button");
    button.hidden = false;
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(code.textContent);
        button.textContent = "Copied";
        setTimeout(() => (button.textContent = "Copy"), 1500);
      } catch {
        // A page without TLS has no clipboard.
        getSelection().selectAllChildren(code);
      }
    });
  }
}

/** The entries that have every word, those with the words in their names first. */
function find(entries, { q, publisher, tag, kind }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const ranks = [[], [], []];
  for (const entry of entries) {
    if (publisher && entry.publisher !== publisher) continue;
    if (tag && !entry.tags.includes(tag)) continue;
    if (kind && (entry.kind === "template") !== (kind === "template")) continue;
    if (!words.every((word) => entry.text.includes(word))) continue;
    const isNamed = words.every((word) => entry.name.includes(word));
    ranks[entry.short === words.join("-") ? 0 : isNamed ? 1 : 2].push(entry);
  }
  return ranks.flat();
}

function card(entry) {
  const item = document.getElementById("card").content.cloneNode(true);
  const isTemplate = entry.kind === "template";
  const texts = {
    ".publisher": `${entry.publisher}/`,
    ".name": entry.short,
    p: entry.description,
    ".kind": isTemplate ? "Template" : "Configuration",
    ".version": entry.version,
    ".tags": entry.tags.join(" · "),
  };
  for (const [selector, text] of Object.entries(texts)) item.querySelector(selector).textContent = text;
  item.querySelector("a").href = `functions/${entry.name}.html`;
  item.querySelector(".kind").classList.toggle("template", isTemplate);
  return item;
}

function startSearch(form) {
  const [results, count, more] = ["results", "count", "more"].map((id) => document.getElementById(id));
  const entries = window.entries.map((entry) => {
    const [publisher, short] = entry.name.split("/");
    const text = [entry.name, entry.kind, entry.description, ...entry.tags].join(" ").toLowerCase();
    return { ...entry, publisher, short, text };
  });
  let found, remembering;

  function showMore() {
    results.append(...found.slice(results.children.length, results.children.length + PAGE).map(card));
    more.hidden = results.children.length === found.length;
  }

  function search() {
    const fields = [...new FormData(form)];
    found = find(entries, Object.fromEntries(fields));
    count.textContent = found.length === 1 ? "1 entry" : `${found.length || "No"} entries`;
    results.replaceChildren();
    showMore();
    // Browsers limit how often the address may change.
    const query = new URLSearchParams(fields.filter(([, value]) => value)).toString();
    clearTimeout(remembering);
    remembering = setTimeout(() => history.replaceState(null, "", query ? `?${query}` : location.pathname), 150);
  }

  for (const [name, value] of new URLSearchParams(location.search)) {
    const field = form.elements.namedItem(name);
    if (field) field.value = value;
  }
  form.addEventListener("input", search);
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  search();
}

fillInAddress();
offerCopies();
if (document.forms.search) startSearch(document.forms.search);
