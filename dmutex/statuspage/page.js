"use strict";
const filter = document.getElementById("filter");
const auto = document.getElementById("auto");
const stale = document.getElementById("stale");
let timer, latest;

function schedule(action, delay) {
  clearTimeout(timer);
  timer = setTimeout(action, delay);
}

// Swapping would take away what somebody is about to copy.
function tick() {
  const selecting = !getSelection().isCollapsed;
  if (auto.checked && !document.hidden && !selecting) refresh();
  else schedule(tick, 500);
}

async function refresh() {
  clearTimeout(timer);
  const request = latest = {};
  const url = new URL(location);
  if (filter.value) url.searchParams.set("q", filter.value);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);

  const parts = await fetch(url, {signal: AbortSignal.timeout(10000)})
    .then(response => response.text())
    .then(text => new DOMParser().parseFromString(text, "text/html").querySelectorAll("[data-live]"))
    .catch(() => []);
  if (request !== latest) return;
  stale.hidden = parts.length > 0;
  for (const part of parts) document.getElementById(part.id).replaceWith(part);
  schedule(tick, 2000);
}

filter.addEventListener("input", () => {
  latest = null;
  schedule(refresh, 200);
});
filter.form.addEventListener("submit", event => {
  event.preventDefault();
  refresh();
});
schedule(tick, 2000);
