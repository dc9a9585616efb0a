// Makes an element look like another, and touches only what differs. So a selection, the focus,
// typed text, a scrolled log and the preview's frame all outlive a refresh.

// Whether each `details` is open, once the reader has opened or closed it.
export const chosen = new WeakMap();

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-own") || old.isEqualNode(fresh)) return;
  if (chosen.has(old)) fresh.open = chosen.get(old);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Nothing is moved, since that would reload a frame and end a selection.
function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const present = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = old.firstChild;
  const drop = () => {
    const gone = next;
    next = next.nextSibling;
    present.delete(gone.id);
    gone.remove();
  };
  for (const child of [...fresh.childNodes]) {
    while (next && (present.has(child.id) ? next.id !== child.id : next.id && !wanted.has(next.id))) drop();
    if (next?.nodeName === child.nodeName && next.id === child.id) {
      morph(next, child);
      present.delete(next.id);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) drop();
}
