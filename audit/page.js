"use strict";
// A filter hides the loops that fail it, and the lines that are in none of the others.
const loops = [...document.querySelectorAll(".loop")];
const reason = document.getElementById("reason");
const search = document.getElementById("search");

function filter() {
  const verdicts = new Set([...document.querySelectorAll("[name=verdict]:checked")].map((box) => box.value));
  const wanted = search.value.toLowerCase();
  const shown = new Set();
  for (const loop of loops) {
    const text = `${loop.dataset.place} ${loop.textContent}`.toLowerCase();
    const suits = !reason.value || loop.dataset.reason === reason.value;
    loop.hidden = !(verdicts.has(loop.dataset.verdict) && suits && text.includes(wanted));
    if (!loop.hidden) shown.add(loop.id.slice("loop".length));
  }
  const showsAll = shown.size === loops.length;
  for (const line of document.querySelectorAll(".line")) {
    line.hidden = !showsAll && !line.dataset.loops.split(" ").some((number) => shown.has(number));
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector(".loop:not([hidden])");
  }
  document.getElementById("shown").textContent = showsAll ? "" : `${shown.size} of ${loops.length} shown`;
}

document.getElementById("filters").addEventListener("input", filter);
for (const button of document.querySelectorAll("#overview button")) {
  button.addEventListener("click", () => {
    reason.value = reason.value === button.value ? "" : button.value;
    filter();
  });
}
filter();
