// The report's style sheet and its one script, which sorts tables.
#pragma once

#include <string_view>

namespace tilewright::report {

inline constexpr std::string_view kStyleSheet = R"css(
:root {
  color-scheme: light dark;
  --text: light-dark(#1c2330, #e2e6ec);
  --faint: light-dark(#5c6675, #9aa4b2);
  --rule: light-dark(#e1e5ea, #323a46);
  --paper: light-dark(#ffffff, #161b22);
}
.tuned { --ink: light-dark(#1668c7, #5aa9ff); }
.default { --ink: light-dark(#a9b2bf, #687383); }
.guide { --ink: light-dark(#c9640a, #f0a050); }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--text); background: var(--paper); max-width: 1160px;
       margin: 2em auto; padding: 0 1.2em; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; margin: 1.8em 0 0.2em; }
p { margin: 0.3em 0; color: var(--faint); }
.figures { display: flex; flex-wrap: wrap; gap: 1em 3em; margin: 1.4em 0 0; }
.figures dt { color: var(--faint); }
.figures dd { margin: 0; font-size: 1.7em; font-weight: 600; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 0 3em; }
.legend { font-size: 0.88em; }
.key { display: inline-block; width: 0.8em; height: 0.8em; margin: 0 0.35em 0 0.9em; background: var(--ink); }
.key:first-child { margin-left: 0; }
svg { width: 100%; font-size: 11.5px; }
text { fill: var(--faint); }
rect { fill: var(--ink); }
circle { fill: var(--ink); opacity: 0.7; }
polyline { fill: none; stroke: var(--ink); stroke-width: 2; }
.grid { stroke: var(--rule); }
section:has(table) { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.3em 0.6em; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.number + :not(.number) { padding-left: 1.6em; }
th button { all: unset; cursor: pointer; white-space: nowrap; }
th button:focus-visible { outline: auto; }
th[aria-sort=ascending] button::after { content: " \25B4"; }
th[aria-sort=descending] button::after { content: " \25BE"; }
summary { cursor: pointer; }
summary small { margin-left: 0.4em; color: var(--faint); overflow-wrap: anywhere; }
pre { font-size: 0.85em; white-space: pre-wrap; overflow-wrap: anywhere; }
)css";

inline constexpr std::string_view kScript = R"js(
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const descending = heading.getAttribute("aria-sort") !== "descending";
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
    const compare = heading.classList.contains("number")
      ? (a, b) => number(a) - number(b)
      : (a, b) => text(a).localeCompare(text(b));
    const body = heading.closest("table").tBodies[0];
    body.append(...[...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b))));
  });
}
)js";

}  // namespace tilewright::report
