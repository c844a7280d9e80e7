// Shortcuts that work anywhere on the page.

const find = (selector) => document.querySelector(selector);

/** Safari ends a composition before the Enter that confirmed it, and marks that key only by its code. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export const isNarrow = () => matchMedia("(max-width: 860px)").matches;

function search() {
  document.body.classList.remove("folded");
  document.body.classList.toggle("drawer", isNarrow());
  find("#search")?.select();
}

function goToDecision() {
  if (find(".decision")) find(".decision .about").focus();
  else find("[data-waiting]")?.click();
}

function moveInMenu(step) {
  const items = [...find("#menu").querySelectorAll("button")];
  items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
}

addEventListener("keydown", (event) => {
  if (isComposing(event)) {
    if (event.key === "Enter" && !event.isComposing) event.preventDefault();
    return;
  }
  if (event.key === "Tab" && event.target.closest?.("#menu")) find("#menu").hidePopover();
  if (event.defaultPrevented || find("#dialog").open) return;
  const isInMenu = event.target.closest?.("#menu");
  if ((event.ctrlKey || event.metaKey) && event.key === "k") search();
  else if (event.altKey && event.code === "KeyN") find("#left header .button")?.click();
  else if (event.altKey && event.code === "KeyA") goToDecision();
  else if (isInMenu && event.key.startsWith("Arrow")) moveInMenu(event.key === "ArrowUp" ? -1 : 1);
  else if (event.key === "Escape" && !isInMenu) return document.body.classList.remove("drawer");
  else return;
  event.preventDefault();
});
