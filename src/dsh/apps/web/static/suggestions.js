// The list that opens over the message box for /commands and @files.
import { request } from "./socket.js";

const COMMAND = /^\/[\w:-]*(?: \S*)?$/;
const MENTION = /(?<=^|\s)@(?:"[^"]*|\S*)$/;

const list = () => document.getElementById("suggestions");
let found = [];
let word = "";
let chosen = 0;
let asked = 0;

export async function suggest(box) {
  const before = box.value.slice(Math.max(box.selectionStart - 500, 0), box.selectionStart);
  const typed = (before.match(MENTION) ?? before.match(COMMAND))?.[0];
  if (!typed) return closeSuggestions();
  const number = ++asked;
  const answer = await request("composer.complete", { word: typed }).catch(() => []);
  if (number !== asked) return;
  // An argument is only offered: Enter sends the command as it stands, until one is picked.
  [found, word, chosen] = [answer, typed, /^\/\S+ $/.test(typed) ? -1 : 0];
  draw(box);
}

export function closeSuggestions() {
  asked++;
  if (!found.length) return;
  found = [];
  draw(document.getElementById("prompt"));
}

/** Whether the key was meant for the list. */
export function suggestionKey({ key, shiftKey }, box) {
  if (!found.length || shiftKey) return false;
  const isCurrent = box.value.slice(0, box.selectionStart).endsWith(word);
  if (key === "ArrowDown" || key === "ArrowUp") {
    chosen = (key === "ArrowUp" ? Math.max(chosen, 0) + found.length - 1 : chosen + 1) % found.length;
    draw(box);
  } else if (key === "Escape") closeSuggestions();
  else if (isCurrent && key === "Tab") accept(box, Math.max(chosen, 0));
  else if (isCurrent && key === "Enter" && chosen >= 0 && found[chosen][0].trim() !== word) accept(box, chosen);
  else return false;
  return true;
}

function accept(box, index) {
  box.setRangeText(found[index][0], box.selectionStart - word.length, box.selectionStart, "end");
  closeSuggestions();
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

function draw(box) {
  if (!list()) return;
  const option = ([, label, remark], index) => {
    const item = Object.assign(document.createElement("li"), { id: `suggestion-${index}`, role: "option" });
    item.ariaSelected = index === chosen;
    for (const [tag, textContent] of [["code", label], ["span", remark]]) {
      item.append(Object.assign(document.createElement(tag), { textContent }));
    }
    item.onmousedown = (event) => (event.preventDefault(), accept(box, index));
    return item;
  };
  list().replaceChildren(...found.map(option));
  list().hidden = !found.length;
  box.setAttribute("aria-activedescendant", found[chosen] ? `suggestion-${chosen}` : "");
  list().children[chosen]?.scrollIntoView({ block: "nearest" });
}
