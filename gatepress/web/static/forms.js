// Sends forms in place, so that a refusal is shown beside what was typed. They work without this too.

const PREFIX = "gatepress typed ";
const fields = (within) => within.querySelectorAll("[data-keep]");
const keyOf = (field) => PREFIX + field.dataset.keep;

// A browser may refuse storage, or have none left.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function keep(field) {
  stored((storage) => storage.setItem(keyOf(field), field.value));
}

export function restoreTyped() {
  for (const field of fields(document)) {
    const typed = stored((storage) => storage.getItem(keyOf(field)));
    if (typed === null || typed === field.value || field === document.activeElement) continue;
    field.value = typed;
    field.form.querySelector(".restored")?.removeAttribute("hidden");
  }
}

function forget(form) {
  for (const field of fields(form)) stored((storage) => storage.removeItem(keyOf(field)));
}

function forgetAll(storage) {
  for (const key of Object.keys(storage)) if (key.startsWith(PREFIX)) storage.removeItem(key);
}

function say(form, text, isRefusal) {
  const said = form.querySelector(".answer");
  said.textContent = text;
  said.classList.toggle("refused", isRefusal);
  said.scrollIntoView({ block: "nearest" });
}

export async function messageOf(answer) {
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  return page.getElementById("refusal")?.textContent ?? `The server answered ${answer.status}.`;
}

const sending = new WeakSet();

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  sending.add(form);
  say(form, button?.dataset.doing ?? "Sending…", false);
  try {
    const answer = await fetch(form.getAttribute("action"), { method: "POST", body, signal: AbortSignal.timeout(60_000) });
    if (answer.redirected) {
      // An edit that is only queued may yet be refused, and is stored nowhere else.
      if (!(form.elements.text && answer.url.includes("?asked="))) forget(form);
      if (answer.url === location.href.split("#")[0]) location.reload();
      else location.assign(answer.url);
      return;
    }
    if (answer.status === 401) {
      location.assign(`/sign-in?then=${encodeURIComponent(location.pathname + location.search)}`);
      return;
    }
    say(form, await messageOf(answer), true);
  } catch {
    say(form, "No answer came, so this may or may not have been done. Look before you try again.", true);
  }
  sending.delete(form);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id === "sign-out") stored(forgetAll);
  if (form.id === "sign-in") form.elements.then.value += location.hash;
  if (!form.querySelector(".answer")) return;
  event.preventDefault();
  if (!sending.has(form)) send(form, event.submitter);
});
// A tap beside an open question only closes it. It must not press Approve behind it.
let isDismissing = false;
document.addEventListener("pointerdown", ({ target }) => {
  isDismissing = document.querySelector(":popover-open")?.contains(target) === false;
});
document.addEventListener("click", (event) => {
  // The second half of a double click may land on what the first brought up, such as "Undo the skip".
  const isRepeat = event.detail > 1 && event.target.closest("button");
  if (isRepeat || (isDismissing && event.detail)) event.preventDefault();
  isDismissing = false;
}, { capture: true });
document.addEventListener("input", ({ target }) => target.dataset.keep && keep(target));
// On a slow line, someone may have typed before this script came.
const servedValue = (field) => field.defaultValue ?? field.querySelector("[selected]")?.value;
for (const field of fields(document)) if (field.value !== servedValue(field)) keep(field);
document.addEventListener("reset", ({ target }) => {
  forget(target);
  target.querySelector(".restored").hidden = true;
});
addEventListener("pageshow", () => {
  for (const said of document.querySelectorAll("form .answer")) {
    sending.delete(said.closest("form"));
    said.textContent = "";
  }
});
