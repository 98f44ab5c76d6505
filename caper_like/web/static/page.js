// The page works without this. It keeps a live page current, follows logs, and opens dialogs.
const SECONDS = 2;
const expanded = new Set();
const byId = (id) => document.getElementById(id);

async function text(url) {
  const response = await fetch(url);
  if (!response.ok) throw response;
  return response.text();
}

// Changes only what differs, so that scroll, focus, selection, typed text and open sections stay as they are.
function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) return updateText(old, next.data);
  if (old.isEqualNode(next) || old.matches("dialog[open]")) return;
  if (old.matches(".console") && !isFollowed(old)) return;
  for (const { name } of [...old.attributes, ...next.attributes]) {
    if (name === "open" || old.getAttribute(name) === next.getAttribute(name)) continue;
    next.hasAttribute(name) ? old.setAttribute(name, next.getAttribute(name)) : old.removeAttribute(name);
  }
  updateChildren(old, next);
  if (old.matches(".console")) scrollToEnd(old);
}

function updateChildren(old, next) {
  const wanted = new Set([...next.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let place = old.firstChild;
  for (const child of [...next.childNodes]) {
    const match = child.id ? named.get(child.id) : !place?.id && place?.nodeName === child.nodeName && place;
    if (!match) {
      old.insertBefore(child, place);
      continue;
    }
    while (child.id && place !== match && !place.id) place = removeAndGoOn(place);
    if (place === match) place = place.nextSibling;
    else old.insertBefore(match, place);
    update(match, child);
  }
  while (place) place = removeAndGoOn(place);
}

function removeAndGoOn(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function updateText(node, data) {
  if (node.data === data) return;
  if (data.startsWith(node.data)) node.appendData(data.slice(node.data.length));
  else if (getSelection().isCollapsed || !getSelection().containsNode(node, true)) node.data = data;
}

function isFollowed(log) {
  return log.querySelector("input")?.checked ?? true;
}

function scrollToEnd(log) {
  const screen = log.querySelector("pre");
  screen.scrollTop = screen.scrollHeight;
}

async function showSubworkflows(root, run) {
  const body = root.querySelector(`#run-${run}`);
  if (!body) return;
  const rows = expanded.has(run) ? await text(`/runs/${run}/subworkflows`) : "";
  body.querySelectorAll(".child").forEach((row) => row.remove());
  body.insertAdjacentHTML("beforeend", rows);
  body.querySelector("[data-expand]").setAttribute("aria-expanded", expanded.has(run));
}

async function refresh(evenIfEnded = false) {
  const main = document.querySelector("main");
  if (!evenIfEnded && !main.hasAttribute("data-live")) return text("/alive");
  const focused = document.activeElement;
  const fresh = new DOMParser().parseFromString(await text(location.href), "text/html");
  for (const run of expanded) await showSubworkflows(fresh, run);
  update(main, fresh.querySelector("main"));
  if (document.activeElement === document.body) focused.focus({ preventScroll: true }); // its row has moved
}

async function keepCurrent() {
  const began = performance.now();
  if (!document.hidden) {
    const trouble = await refresh().then(() => null, (error) => error);
    byId("stopped").hidden = !(trouble instanceof TypeError);
    byId("restarted").hidden = trouble?.status !== 401;
  }
  // A page that is slow to make must not keep the server busy.
  setTimeout(keepCurrent, Math.max(SECONDS * 1000, 4 * (performance.now() - began)));
}

// While nothing answers, leaving would replace our advice with the browser's error page.
function stayIfStopped(event) {
  if (byId("stopped").hidden) return;
  event.preventDefault();
  byId("stopped").animate({ opacity: [0.3, 1] }, 500);
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.closest("a[href]")) stayIfStopped(event);
  if (target.dataset.open) byId(target.dataset.open).showModal();
  if (target.matches(".console input:checked")) {
    scrollToEnd(target.closest(".console"));
    refresh(true);
  }
  if (target.dataset.expand) {
    if (!expanded.delete(target.dataset.expand)) expanded.add(target.dataset.expand);
    showSubworkflows(document, target.dataset.expand);
  }
});
document.addEventListener("submit", (event) => event.submitter?.formMethod === "dialog" || stayIfStopped(event));
document.addEventListener("scroll", ({ target }) => {
  const follow = target.closest?.(".console")?.querySelector("input");
  if (follow) follow.checked = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
}, true);
document.addEventListener("toggle", ({ target }) => {
  [...target.querySelectorAll(".console")].filter(isFollowed).forEach(scrollToEnd);
}, true);

byId("port").textContent = location.port;
document.querySelectorAll(".console").forEach(scrollToEnd);
setTimeout(keepCurrent, SECONDS * 1000);
