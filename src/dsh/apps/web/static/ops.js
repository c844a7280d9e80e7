// The instructions that the server can give.
import { loadDraft } from "./composer.js";
import { saveDraft } from "./drafts.js";
import { morph, morphChildren, parse } from "./morph.js";
import { follow } from "./scrolling.js";
import { keepToken, kept } from "./socket.js";

const byId = (id) => document.getElementById(id);

export function toast(text, tone = "") {
  const element = Object.assign(document.createElement("div"), { className: `toast ${tone}`, textContent: text });
  element.onclick = () => element.remove();
  byId("toasts").append(element);
  setTimeout(() => element.remove(), 3000 + 40 * text.length);
}

export function announce(text) {
  byId("announcer").replaceChildren(Object.assign(document.createElement("p"), { textContent: text }));
}

/** Finished blocks go in groups, as laying out a reply visits each of its children. */
function groupBefore(open) {
  const last = open.previousElementSibling;
  if (last?.matches(".settled") && last.childElementCount < 25) return last;
  return open.insertAdjacentElement("beforebegin", Object.assign(document.createElement("div"), { className: "settled" }));
}

const OPS = {
  /** Make this the contents of an element. */
  fill: ({ id, html }) => byId(id) && morphChildren(byId(id), parse(html)),

  /** Update each element of `html` that is on the page, by its id, and append the others. */
  put({ into, html }) {
    for (const element of [...parse(html).children]) {
      if (byId(element.id)) morph(byId(element.id), element);
      else byId(into)?.append(element);
    }
  },

  replace: ({ id, html }) => byId(id)?.replaceWith(parse(html)),

  /** Of a streaming reply: add finished blocks before the open one, and redraw that. */
  grow({ id, settled, open }) {
    if (!byId(id)) return;
    if (settled) groupBefore(byId(id)).append(parse(settled));
    morphChildren(byId(id), parse(open));
  },

  /** Append text, and keep only about the last `limit` characters. */
  text({ id, text, limit }) {
    const element = byId(id);
    element?.append(text);
    if (limit && element?.textContent.length > limit) element.textContent = element.textContent.slice(-limit / 2);
  },

  url({ url, replace }) {
    if (url !== location.pathname + location.search) history[replace ? "replaceState" : "pushState"](null, "", url);
  },

  /** Open a dialog, or close it: with `holding`, only if that element is in it. */
  dialog({ html, holding }) {
    const dialog = byId("dialog");
    if (holding && !byId(holding)) return;
    if (!html) return dialog.close();
    dialog.replaceChildren(parse(html));
    dialog.ariaLabel = dialog.querySelector("h2")?.textContent;
    if (!dialog.open) dialog.showModal();
    const field = dialog.querySelector("[autofocus]");
    field?.focus();
    field?.setSelectionRange?.(field.value.length, field.value.length);
    if (field) field.scrollLeft = field.scrollWidth;
  },

  /** Open a menu at the control that was last used. */
  menu({ html }) {
    const menu = byId("menu");
    menu.replaceChildren(parse(html));
    menu.ariaLabel = menu.opener.ariaLabel;
    menu.showPopover();
    const { left, bottom } = menu.opener.getBoundingClientRect();
    menu.style.left = `${Math.min(left, innerWidth - menu.offsetWidth - 8)}px`;
    menu.style.top = `${Math.min(bottom + 4, innerHeight - menu.offsetHeight - 8)}px`;
    menu.querySelector("button").focus();
  },

  draft({ key, text, images }) {
    saveDraft(key, { text, images });
    loadDraft(key);
  },

  download({ name, text }) {
    const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  },

  keep: ({ name, value }) => (kept[name] = value),
  token: ({ token }) => keepToken(token),
  toast: ({ text }) => toast(text),
  announce: ({ text }) => announce(text),
  follow,
};

export const perform = (op) => OPS[op.op](op);
