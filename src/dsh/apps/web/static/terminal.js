// Keys for the terminal, as a terminal would send them, and its size. The server draws its screen.
import { complain } from "./actions.js";
import { isComposing } from "./keys.js";
import { request } from "./socket.js";

const CURSOR = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const NAMED = {
  Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b",
  Insert: "\x1b[2~", Delete: "\x1b[3~", PageUp: "\x1b[5~", PageDown: "\x1b[6~",
};

let shown;
const resizes = new ResizeObserver(fit);

export function syncTerminal() {
  const terminal = document.querySelector(".terminal");
  if (terminal === shown) return;
  resizes.disconnect();
  if ((shown = terminal)) resizes.observe(terminal), terminal.querySelector("textarea").focus();
}

function fit() {
  if (!shown?.isConnected) return;
  const style = getComputedStyle(shown);
  const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: `${style.fontSize} ${style.fontFamily}` });
  const padding = 2 * parseFloat(style.paddingLeft);
  const columns = Math.floor((shown.clientWidth - padding) / ruler.measureText("M").width);
  const rows = Math.floor((shown.clientHeight - padding) / parseFloat(style.lineHeight));
  if (`${rows}x${columns}` === shown.dataset.size) return;
  request("terminal.resize", { terminal: shown.dataset.terminal, rows, columns }).catch(() => {});
}

function type(keys) {
  shown.isHeld = false;
  if (keys) request("terminal.keys", { terminal: shown.dataset.terminal, keys }).catch(complain);
}

function encode({ key, ctrlKey, altKey, shiftKey, metaKey }) {
  if (metaKey || (ctrlKey && (shiftKey || altKey || key === "v"))) return undefined; // Copy, paste and AltGr.
  if (key in CURSOR) return ("applicationKeys" in shown.dataset ? "\x1bO" : "\x1b[") + CURSOR[key];
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  if (ctrlKey && /^[a-z[\\\] ]$/i.test(key)) return String.fromCharCode(key.charCodeAt(0) & 31);
  return altKey && /^[a-z.]$/.test(key) ? `\x1b${key}` : NAMED[key];
}

function on(name, listener) {
  document.addEventListener(name, (event) => event.target.matches?.(".terminal textarea") && listener(event));
}

function flush({ target, isComposing }) {
  if (isComposing) return;
  type(target.value);
  target.value = "";
}

on("keydown", (event) => {
  if (event.key === "Escape" && event.shiftKey) return document.getElementById("prompt")?.focus();
  const keys = !isComposing(event) && encode(event);
  if (keys) event.preventDefault(), type(keys);
});
on("input", flush);
on("compositionend", flush);
on("paste", (event) => {
  event.preventDefault();
  const text = event.clipboardData.getData("text/plain").replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
  type("bracketedPaste" in shown.dataset ? `\x1b[200~${text}\x1b[201~` : text);
});
addEventListener("click", ({ target }) => {
  if (getSelection().isCollapsed) target.closest(".terminal")?.querySelector("textarea").focus({ preventScroll: true });
});
