// Keeps a page current. The server draws everything; this only swaps in the parts that changed.
"use strict";

const main = document.querySelector("main");
const journal = document.getElementById("journal");
const connection = document.getElementById("connection");
const drawn = new Map([...main.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));
const chosen = new Map();
let source = null;
let timer = null;
let busy = false;
let stale = false;

function follow() {
  if (source || !main.dataset.events) return;
  source = new EventSource(`${main.dataset.events}?after=${journal.lastElementChild?.value ?? 0}`);
  source.onmessage = (message) => {
    const event = JSON.parse(message.data);
    const line = journal.appendChild(document.createElement("li"));
    line.value = event.seq;
    line.textContent = `${event.time.slice(11, 23)} ${event.type} ${event.name ?? event.call_id ?? ""}`;
    if (journal.childElementCount > 1000) journal.firstElementChild.remove();
    refresh();
  };
  // The browser comes back by itself, with Last-Event-ID, unless it was told that the run is over.
  source.onerror = () => {
    if (source.readyState === EventSource.CLOSED) source = null;
    refresh();
  };
}

function swap(old, fresh) {
  const focusable = "a, button, summary, textarea, input, [tabindex]";
  const focused = [...old.querySelectorAll(focusable)].indexOf(document.activeElement);
  const scrolled = [...old.querySelectorAll("pre.log")].map((log) =>
    log.scrollTop + log.clientHeight < log.scrollHeight - 8 ? log.scrollTop : undefined,
  );
  for (const details of fresh.querySelectorAll("details[id]")) {
    if (chosen.has(details.id)) details.open = chosen.get(details.id);
  }
  old.replaceWith(fresh);
  fresh.querySelectorAll("pre.log").forEach((log, at) => (log.scrollTop = scrolled[at] ?? log.scrollHeight));
  fresh.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
}

function adopt(page) {
  const fresh = page.querySelector("main");
  for (const part of fresh.querySelectorAll("[data-part]")) {
    const old = document.getElementById(part.id);
    const selecting = old?.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    if (old && !selecting && drawn.get(part.id) !== part.outerHTML) {
      drawn.set(part.id, part.outerHTML);
      swap(old, part);
    }
  }
  const moved = fresh.dataset.outcome !== main.dataset.outcome;
  Object.assign(main.dataset, fresh.dataset);
  document.title = page.title;
  if (moved || main.dataset.outcome === "running") follow();
}

async function refresh() {
  if (busy) {
    stale = true;
    return;
  }
  busy = true;
  clearTimeout(timer);
  try {
    const answer = await fetch(location.pathname + location.search);
    if (answer.status === 401) location.reload();
    if (answer.ok) adopt(new DOMParser().parseFromString(await answer.text(), "text/html"));
    connection.hidden = answer.ok;
  } catch {
    connection.hidden = false;
  }
  await new Promise((done) => setTimeout(done, 150));
  busy = false;
  if (stale) {
    stale = false;
    refresh();
  } else {
    schedule();
  }
}

function schedule() {
  const seconds = Number(main.dataset.refresh);
  if (seconds && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) {
    chosen.set(target.id, (target.open = true));
    setTimeout(() => target.querySelector("summary").focus());
  }
}

document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details?.id) chosen.set(details.id, !details.open);
  const link = target.closest('a[href^="#"]');
  if (link) reveal(link.getAttribute("href"));
});
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));
document.addEventListener("visibilitychange", () => !document.hidden && Number(main.dataset.refresh) && refresh());

// Feedback outlives a refused form, or a new sign-in.
const feedback = main.querySelector("textarea");
const draft = `feedback ${main.querySelector('[name="patch"]')?.value}`;
if (feedback) feedback.value = sessionStorage.getItem(draft) ?? "";
document.addEventListener("input", ({ target }) => target === feedback && sessionStorage.setItem(draft, feedback.value));

reveal(location.hash);
main.querySelectorAll("pre.log").forEach((log) => (log.scrollTop = log.scrollHeight));
if (main.dataset.outcome === "running") follow();
schedule();
