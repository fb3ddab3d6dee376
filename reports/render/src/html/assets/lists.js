// Elements, packed content and lists with a search box.

/** Children that are strings become text, never markup. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function inflate(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
}

/** Gives a test of whether an item's text holds every word of a query. */
function matcher(textOf) {
  const texts = new Map();
  const text = (item) => texts.get(item) ?? texts.set(item, textOf(item).toLowerCase()).get(item);
  return (query) => {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    return (item) => words.every((word) => text(item).includes(word));
  };
}

/** Connects a list's search box and its footer. `show` gets the items to show. */
function search(list, items, textOf, first, show) {
  const [input, count, more] = ["input", ".more output", ".more button"].map((part) => list.querySelector(part));
  const matching = matcher(textOf);
  let limit = first;
  const update = (wanted) => {
    limit = wanted;
    const matches = items.filter(matching(input.value));
    show(matches.slice(0, limit));
    const [shown, all] = [Math.min(matches.length, limit), matches.length].map((own) => own.toLocaleString("en"));
    count.value = `Showing ${shown} of ${all}.`;
    more.hidden = matches.length <= limit;
  };
  input.addEventListener("input", () => update(first));
  more.addEventListener("click", () => update(limit * 4));
  update(first);
  return { update, limit: () => limit };
}

function searchEntries(list) {
  const entries = [...list.querySelectorAll(":scope > .entry")];
  const textOf = (entry) => (entry.querySelector("summary") ?? entry).textContent;
  const { update, limit } = search(list, entries, textOf, Number(list.dataset.shown), (items) => {
    const shown = new Set(items);
    for (const entry of entries) entry.hidden = !shown.has(entry);
  });
  // Paper has no button for more.
  let before;
  addEventListener("beforeprint", () => {
    before = limit();
    update(Infinity);
  });
  addEventListener("afterprint", () => update(before));
}
