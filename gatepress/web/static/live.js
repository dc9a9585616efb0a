// Keeps a page current, and says so when it cannot. The server draws everything.
import { messageOf, restoreTyped } from "./forms.js";
import { chosen, morph } from "./morph.js";

const SECOND = 1000;
const GRACE = 5 * SECOND;
const PATIENCE = 20 * SECOND;
const WHILE_HIDDEN = 60 * SECOND;

const main = document.querySelector("main");
const connection = document.getElementById("connection");
let title = document.title;
let heard = Date.now(); // When the news on the page was asked for.
let asked = null; // When the request that is under way was sent.
let tried = heard;
let trouble = null;
let wasAway = document.hidden;
let askAgain = false;
let patchRead = main.dataset.patch;
let source = null;

const period = () => (document.hidden ? WHILE_HIDDEN : main.dataset.refresh * SECOND);

function inWords(age) {
  for (const [unit, size] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    const count = Math.floor(age / SECOND / size);
    if (count > 0) return `${count} ${unit}${count === 1 ? "" : "s"}`;
  }
  return "less than a minute";
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// A hidden page may be frozen at any moment, and is seen again before it can ask. So it gives up
// its verdict as it is hidden.
function showDoubt() {
  const now = Date.now();
  const isOld = trouble !== null || Math.abs(now - heard) > period() * (document.hidden ? 3 : 1) + GRACE;
  const isLate = isOld && (trouble !== null || now - (asked ?? now) > 1.5 * SECOND);
  const noNews = now - heard < 60 * SECOND ? "No fresh news" : `No news for ${inWords(now - heard)}`;
  const verdict = main.querySelector(".verdict");
  if (verdict && (isOld || wasAway)) {
    verdict.className = `verdict ${isLate ? "doubt" : "idle"}`;
    setText(verdict.firstElementChild, isLate ? "!" : "…");
    setText(verdict.lastElementChild, isLate ? noNews : "Checking…");
  }
  connection.hidden = !isLate;
  const cause = trouble ?? "The server does not answer.";
  setText(connection, isLate ? `${cause} What you see is ${inWords(now - heard)} old. Trying again.` : "");
  const shown = isOld ? `${noNews} · Gatepress` : title;
  if (document.title !== shown) document.title = shown;
}

function adopt(page) {
  const logs = () => [...main.querySelectorAll("pre.log")];
  const scrolledUp = logs().filter((log) => log.scrollTop + log.clientHeight < log.scrollHeight - 8);
  const outcome = main.dataset.outcome;
  title = page.title;
  morph(main, page.querySelector("main"));
  morph(document.getElementById("who"), page.getElementById("who"));
  for (const log of logs()) if (!scrolledUp.includes(log)) log.scrollTop = log.scrollHeight;
  restoreTyped();
  // What is approved must be what was read.
  patchRead ||= main.dataset.patch;
  if (main.dataset.patch && main.dataset.patch !== patchRead) {
    document.body.classList.add("redrafted");
    main.querySelector(":popover-open")?.hidePopover();
  }
  if (outcome !== main.dataset.outcome || outcome === "running") follow();
}

async function refresh() {
  if (asked !== null) {
    askAgain = true;
    return;
  }
  asked = tried = Date.now();
  try {
    const answer = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(PATIENCE) });
    if (answer.status === 401) location.reload();
    if (answer.ok) {
      adopt(new DOMParser().parseFromString(await answer.text(), "text/html"));
      [heard, trouble, wasAway] = [asked, null, document.hidden];
    } else {
      trouble = await messageOf(answer);
    }
  } catch {
    trouble = "The server does not answer.";
  }
  showDoubt();
  await new Promise((done) => setTimeout(done, 150));
  asked = null;
  if (askAgain) {
    askAgain = false;
    refresh();
  }
}

function tick() {
  if (asked === null && Math.abs(Date.now() - tried) >= period()) refresh();
  showDoubt();
}

function follow() {
  const journal = document.getElementById("journal");
  if (source || !journal) return;
  source = new EventSource(`${main.dataset.events}?after=${journal.lastElementChild?.value ?? 0}`);
  source.onmessage = (message) => {
    const event = JSON.parse(message.data);
    const local = new Date(Date.parse(event.time) + main.dataset.offset * 60 * SECOND);
    const line = journal.appendChild(document.createElement("li"));
    line.value = event.seq;
    line.textContent = `${local.toISOString().slice(11, 19)} ${event.type} ${event.name ?? event.call_id ?? ""}`;
    if (journal.childElementCount > 1000) journal.firstElementChild.remove();
    refresh();
  };
  // The browser comes back by itself, with Last-Event-ID, unless it was told that the run is over.
  source.onerror = () => {
    if (source.readyState === EventSource.CLOSED) source = null;
    refresh();
  };
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) {
    chosen.set(target, (target.open = true));
    setTimeout(() => target.querySelector("summary").focus());
  }
}

document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) chosen.set(details, !details.open);
  const link = target.closest('a[href^="#"]');
  if (link) reveal(link.getAttribute("href"));
});

restoreTyped();
reveal(location.hash);
main.querySelectorAll("pre.log").forEach((log) => (log.scrollTop = log.scrollHeight));
if (main.dataset.refresh) {
  setInterval(tick, SECOND / 2);
  addEventListener("online", refresh);
  document.addEventListener("visibilitychange", () => {
    wasAway = true;
    if (!document.hidden) refresh();
    showDoubt();
  });
  if (main.dataset.outcome === "running") follow();
  showDoubt();
}
