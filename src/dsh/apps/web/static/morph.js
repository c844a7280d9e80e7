// Brings the page in line with new HTML, and leaves alone what the user has opened, typed, scrolled or focused.

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export function morphChildren(parent, wanted) {
  const named = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wantedIds = new Set([...wanted.children].map((child) => child.id));
  // What goes, goes first: moving the rest instead would take away its focus.
  for (const [id, child] of named) if (!wantedIds.has(id)) child.remove();
  let next = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    const old = node.id ? named.get(node.id) : next?.id ? null : next;
    while (old && node.id && next && next !== old && !next.id) next = removed(next);
    if (old?.nodeName !== node.nodeName) {
      if (old && old === next) next = removed(next);
      else old?.remove();
      parent.insertBefore(node, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
    morph(old, node);
  }
  while (next) next = removed(next);
}

export function morph(old, wanted) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  // An element with `data-keep` has contents of its own, for as long as that attribute stays the same.
  const keeps = wanted.hasAttribute("data-keep") && (old.dataset.keep ?? "") === wanted.dataset.keep;
  const chosen = old.nodeName === "SELECT" && !keeps && wanted.querySelector("option[selected]")?.value;
  const isUsers = (name) => name === "open" || name === "aria-busy" || (keeps && name === "hidden");
  if (old.dataset.image !== wanted.dataset.image) old.removeAttribute("src");
  for (const { name } of [...old.attributes]) {
    if (!wanted.hasAttribute(name) && !isUsers(name) && !keeps && name !== "src") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value && !isUsers(name)) old.setAttribute(name, value);
  }
  if (!keeps && old.nodeName !== "OUTPUT") morphChildren(old, wanted);
  if (chosen && old.dataset.do) old.value = chosen;
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
