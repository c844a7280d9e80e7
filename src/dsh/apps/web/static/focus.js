// Keeps the keyboard's place when what had the focus is drawn away, and takes it into what the user opens.

const byId = (id) => document.getElementById(id);
export const isTouched = () => matchMedia("(pointer: coarse)").matches;
let focused, home, opened, isAdrift;

addEventListener("focusin", ({ target }) => {
  if (!target.closest("dialog, #menu")) [focused, home] = [target, target.closest(":is(#left, #side, #view, .page) .panel")];
  isAdrift = false;
});

/** Not on a touch screen, where it would raise the keyboard. */
export function focusBox() {
  if (isTouched() || byId("dialog").open || document.activeElement.matches("input, textarea, select")) return;
  isAdrift = true;
  (document.querySelector(".unfinished form:not([hidden]) input, .unfinished > button") ?? byId("prompt"))?.focus();
}

export function syncFocus() {
  const before = opened;
  opened = byId("settings") ?? byId("side");
  if (opened && opened !== before && focused) return opened.querySelector("[aria-current]")?.focus();
  if (isAdrift || focused?.checkVisibility?.() === false) {
    if (document.activeElement !== document.body && document.activeElement !== focused) return;
    if (home?.isConnected && !home.querySelector(".welcome")) home.focus({ preventScroll: true });
    else focusBox();
  }
}
