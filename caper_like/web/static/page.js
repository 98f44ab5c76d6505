// The page works without this. It keeps the parts marked data-live current, and opens dialogs.
const SECONDS = 2;
const expanded = new Set();

async function text(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function showSubworkflows(root, run) {
  const body = root.querySelector(`#run-${run}`);
  if (!body) return;
  const rows = expanded.has(run) ? await text(`/runs/${run}/subworkflows`) : "";
  body.querySelectorAll(".child").forEach((row) => row.remove());
  body.insertAdjacentHTML("beforeend", rows);
  body.querySelector("[data-expand]").setAttribute("aria-expanded", expanded.has(run));
}

async function refreshParts() {
  const parts = document.querySelectorAll("[data-live]");
  if (!parts.length) return;
  const fresh = new DOMParser().parseFromString(await text(parts[0].dataset.live || location.href), "text/html");
  for (const run of expanded) await showSubworkflows(fresh, run);
  for (const part of parts) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part) || part.contains(getSelection().anchorNode) && !getSelection().isCollapsed) continue;
    const focused = document.activeElement.id;
    const scrolled = part.querySelector(".scroll")?.scrollLeft;
    part.replaceWith(next);
    if (scrolled) next.querySelector(".scroll").scrollLeft = scrolled;
    document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function refreshConsole() {
  const screen = document.getElementById("console-text");
  if (!document.getElementById("follow")?.checked) return;
  screen.textContent = await text(screen.dataset.source);
  screen.scrollTop = screen.scrollHeight;
}

async function keepCurrent() {
  const began = performance.now();
  if (!document.hidden) {
    const results = await Promise.allSettled([refreshParts(), refreshConsole()]);
    document.getElementById("offline").hidden = results.every((result) => result.status === "fulfilled");
  }
  // A run of ten thousand shards is slow to draw, and must not keep the server busy.
  setTimeout(keepCurrent, Math.max(SECONDS * 1000, 4 * (performance.now() - began)));
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.open) document.getElementById(target.dataset.open).showModal();
  if (target.id === "follow") refreshConsole();
  if (target.dataset.expand) {
    if (!expanded.delete(target.dataset.expand)) expanded.add(target.dataset.expand);
    showSubworkflows(document, target.dataset.expand);
  }
});
document.getElementById("console-text")?.scrollTo(0, 1e9);
setTimeout(keepCurrent, SECONDS * 1000);
