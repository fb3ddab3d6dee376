"use strict";

for (const list of document.querySelectorAll(".searchable")) {
  const entries = [...list.querySelectorAll(".entry")];
  const [input, count, more] = ["input", "output", "button"].map((tag) => list.querySelector(tag));
  const listed = Number(list.dataset.listed);
  let limit = listed;
  let texts;

  const update = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length > 0) {
      texts ??= entries.map((entry) => (entry.querySelector("summary") ?? entry).textContent.toLowerCase());
    }
    let matches = 0;
    entries.forEach((entry, position) => {
      const isMatch = words.every((word) => texts[position].includes(word));
      matches += isMatch;
      const hidden = !isMatch || matches > limit;
      if (entry.hidden !== hidden) entry.hidden = hidden;
    });
    count.value = `Showing ${Math.min(matches, limit).toLocaleString("en")} of ${matches.toLocaleString("en")}.`;
    more.hidden = matches <= limit;
  };

  input.addEventListener("input", () => {
    limit = listed;
    update();
  });
  more.addEventListener("click", () => {
    limit *= 4;
    update();
  });
  update();
}

// A link may point at an entry that is hidden or folded.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target?.classList.contains("entry")) return;
  target.hidden = false;
  if (target instanceof HTMLDetailsElement) target.open = true;
  target.scrollIntoView();
}
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href") ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

// Equal layers share one copy of their invariants. `toggle` does not bubble, so it is captured.
document.addEventListener(
  "toggle",
  (event) => {
    const link = event.target.querySelector("a.same");
    link?.replaceWith(document.querySelector(`${link.getAttribute("href")} pre`).cloneNode(true));
  },
  true,
);

// Paper has no search box, so it gets every finding, unfolded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll(".finding, .overview details")) {
    details.hidden = false;
    details.open = true;
  }
});
