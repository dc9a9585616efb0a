// Runs before a built page's own scripts, which were not written for a sandbox.
((phrases, withoutScripts) => {
  document.currentScript.remove();

  // These throw without an origin, and many a theme reads one before it shows anything.
  for (const name of ["localStorage", "sessionStorage"]) {
    const items = Object.create({
      getItem: (key) => (Object.hasOwn(items, key) ? items[key] : null),
      setItem: (key, value) => void (items[key] = String(value)),
      removeItem: (key) => void delete items[key],
      clear: () => Object.keys(items).forEach((key) => delete items[key]),
      key: (index) => Object.keys(items)[index] ?? null,
      get length() {
        return Object.keys(items).length;
      },
    });
    Object.defineProperty(window, name, { value: items });
  }
  Object.defineProperty(document, "cookie", { get: () => "", set() {} });
  delete Navigator.prototype.serviceWorker;
  window.Worker = class extends EventTarget {
    postMessage() {}
    terminate() {}
  };

  // A router that does not know this address puts its "not found" in the post's place.
  let timer;
  const look = () => {
    timer = null;
    let text = "";
    const walker = document.createTreeWalker(document.body ?? document, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      // A script may hold the whole post as data.
      if (walker.currentNode.parentNode.nodeName != "SCRIPT") text += walker.currentNode.data;
    }
    const shown = phrases.filter((phrase) => text.includes(phrase));
    if (2 * shown.length < phrases.length) location.replace(withoutScripts);
  };
  addEventListener("DOMContentLoaded", () => {
    const lookSoon = () => (timer ??= setTimeout(look, 300));
    new MutationObserver(lookSoon).observe(document, { childList: true, subtree: true });
    lookSoon();
  });
})
