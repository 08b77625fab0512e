// Keeps a page up to date by fetching it again. Every page works without this.
"use strict";

const PAUSE = 2000;
const PATIENCE = 20000;

// Changing nodes in place keeps the focus, a selection and what has been typed.
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  // A message must not give way to another while someone reaches for its button.
  if ("still" in shown.dataset && "still" in fresh.dataset) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [had, has] = [[...shown.childNodes], [...fresh.childNodes]];
  has.forEach((node, at) => (had[at] ? patch(had[at], node) : shown.append(node)));
  had.slice(has.length).forEach((node) => node.remove());
}

async function refresh() {
  if (!document.hidden) {
    try {
      const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
      const response = await fetch(location.href, options);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!fresh.title.endsWith("workline")) throw new Error("That is a proxy's page.");
      document.title = fresh.title;
      patch(document.body, fresh.body);
    } catch {
      document.body.classList.add("cut-off");
    }
  }
  keepLive();
}

function keepLive() {
  if ("live" in document.body.dataset) setTimeout(refresh, PAUSE);
}

keepLive();
