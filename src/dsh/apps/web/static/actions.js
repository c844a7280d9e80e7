// Turns clicks, changes and submitted forms into requests, by their `data-do`.
import { isNarrow } from "./keys.js";
import { toast } from "./ops.js";
import { request } from "./socket.js";

const byId = (id) => document.getElementById(id);
export const complain = (error) => toast(error.message, "error");

export async function act(element, fields = {}, instead = undefined) {
  const { do: name, ...data } = element.dataset;
  const action = instead ?? name;
  const qualified = action.includes(".") ? action : `${element.closest("[data-panel]").dataset.panel}.${action}`;
  const output = element.closest("form")?.querySelector("output");
  const say = (text, className) => output && Object.assign(output, { textContent: text, className });
  element.ariaBusy = true;
  say("", "");
  try {
    const value = await request(qualified, { ...data, ...fields });
    if (typeof value === "string") say(value, "good");
    return true;
  } catch (error) {
    if (!output?.isConnected || !say(error.message, "problem")) complain(error);
    return false;
  } finally {
    element.ariaBusy = null;
  }
}

async function copy(button) {
  const text = button.dataset.copy || button.closest(".snippet, article").querySelector("pre, [data-text]").textContent;
  await copyText(text.trimEnd()); // A last newline would run a command as soon as it is pasted.
  button.querySelector("use").setAttribute("href", "#icon-check");
  setTimeout(() => button.querySelector("use").setAttribute("href", "#icon-copy"), 1200);
}

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP and the desktop window have no clipboard API.
  addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
  document.execCommand("copy");
}

function toggleDrawer() {
  document.body.classList.toggle(isNarrow() ? "drawer" : "folded");
  if (document.body.matches(".drawer")) document.querySelector("#left header .button").focus();
}

addEventListener("click", (event) => {
  const target = event.target.closest("a, button, summary, [data-drawer]");
  if (event.target === byId("dialog") || target?.matches("[data-close]")) return byId("dialog").close();
  if (!target) return;
  // The second half of a double click would answer the next decision unseen.
  if (event.detail > 1 && target.matches(".decision button")) return event.preventDefault();
  if (target.matches("[data-drawer]")) return toggleDrawer();
  if (target.matches("[data-copy]")) return copy(target).catch(complain);
  if (target.matches("[data-focus]")) return event.preventDefault(), byId(target.dataset.focus)?.focus();
  if (target.matches("#left a, #left footer button")) document.body.classList.remove("drawer");
  if (target.matches("a[href^='/']") && !(event.metaKey || event.ctrlKey || event.shiftKey)) {
    event.preventDefault();
    request(".go", { url: target.getAttribute("href") }).catch(complain);
  } else if (target.dataset.do && !target.ariaBusy) {
    if (target.matches("button")) event.preventDefault();
    if (target.closest("#menu")) byId("menu").hidePopover();
    else byId("menu").opener = target;
    act(target);
  }
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.do || form.ariaBusy) return;
  const fields = {};
  for (const [name, value] of new FormData(form, event.submitter)) {
    if (name.endsWith("[]")) (fields[name.slice(0, -2)] ??= []).push(value);
    else fields[name] = value;
  }
  if (!(await act(form, fields, event.submitter?.dataset.instead))) return;
  if (form.matches("[data-reset]")) form.reset();
  for (const secret of form.querySelectorAll("[type=password]")) secret.value = "";
});

addEventListener("change", ({ target }) => {
  if (target.matches("select[data-do]")) act(target, { value: target.value });
  const group = target.dataset.shows;
  for (const each of group ? document.querySelectorAll(`[data-${group}]`) : []) {
    each.hidden = each.dataset[group] !== target.value;
  }
});

let typing;
function searchSoon({ target, isComposing }) {
  if (!target.matches("input[data-do]") || isComposing) return;
  clearTimeout(typing);
  typing = setTimeout(() => act(target, { [target.name]: target.value }), 120);
}
addEventListener("input", searchSoon);
addEventListener("compositionend", searchSoon);
addEventListener("popstate", () => request(".arrive", { url: location.pathname + location.search }).catch(complain));
