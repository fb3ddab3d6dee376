// Starts the page, and follows links to what is hidden, folded or in a graph.

/** By the prefix of their report's ids. */
const explorers = new Map();

function reveal(hash) {
  const [, prefix, kind, number] = hash.match(/^#(|file-\d+-)(node|tensor)-(\d+)$/) ?? [];
  if (kind) return explorers.get(prefix)?.open(kind, Number(number));
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  target.hidden = false;
  target.closest("details")?.setAttribute("open", "");
  target.scrollIntoView();
}

/** A link to where the page already is changes no address, and must still lead there. */
function visit(hash) {
  if (location.hash === hash) reveal(hash);
  else location.hash = hash;
}

function searchNearby(event) {
  if (event.key !== "/" || event.target.matches("input") || event.ctrlKey || event.metaKey) return;
  const inputs = [...document.querySelectorAll("input")];
  const input = inputs.find((own) => own.closest("section, .card").getBoundingClientRect().bottom > 60) ?? inputs.at(-1);
  if (!input) return;
  event.preventDefault();
  input.select();
  input.focus();
}

function unfoldForPaper() {
  const folded = [...document.querySelectorAll("details.finding:not([open]), .overview details:not([open])")];
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
}

async function start() {
  for (const packed of document.querySelectorAll("template[data-markup]")) {
    packed.outerHTML = await inflate(packed.dataset.markup);
  }
  document.body.classList.add("running");
  document.querySelectorAll(".searchable").forEach(searchEntries);
  for (const root of document.querySelectorAll(".explorer")) {
    const article = root.closest("article");
    explorers.set(article.dataset.prefix, new Explorer(article, JSON.parse(await inflate(root.dataset.model))));
  }
  document.addEventListener("click", (event) => {
    const hash = event.target.closest("a")?.getAttribute("href");
    if (hash === location.hash) reveal(hash);
  });
  document.addEventListener("keydown", searchNearby);
  addEventListener("hashchange", () => reveal(location.hash));
  addEventListener("beforeprint", unfoldForPaper);
  reveal(location.hash);
}

start();
