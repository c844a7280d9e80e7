// The message box. Its text leaves it only once the server has stored the message.
import { complain } from "./actions.js";
import { draftOf, remember, saveDraft, sentLately } from "./drafts.js";
import { focusBox, isTouched } from "./focus.js";
import { syncImages, upload } from "./images.js";
import { isComposing } from "./keys.js";
import { follow } from "./scrolling.js";
import { request } from "./socket.js";
import { closeSuggestions, suggest, suggestionKey } from "./suggestions.js";

const byId = (id) => document.getElementById(id);
let box, key, composing, sending, uploads;
let images = [];
let recalled = -1;
/** Names this message, so that sending it again after a lost acknowledgement stores it once. */
let nonce;

export function syncComposer() {
  const wanted = byId("composer")?.dataset.draft;
  if (!wanted || composing || (box === byId("prompt") && key === wanted)) return;
  const isFirstSend = box === byId("prompt") && sending && key === "new";
  [box, key] = [byId("prompt"), wanted];
  if (isFirstSend) return saveDraft("new", { text: "", images: [] }), changed();
  loadDraft(key);
  focusBox();
}

export function loadDraft(wanted) {
  if (wanted !== key || !box) return;
  ({ text: box.value, images } = draftOf(key));
  [nonce, recalled] = [null, -1];
  closeSuggestions();
  showImages();
  fit();
}

function changed() {
  saveDraft(key, { text: box.value, images });
  fit();
}

function fit() {
  if (CSS.supports("field-sizing", "content")) return;
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

async function send(steer) {
  await uploads;
  const [text, sent, from] = [box.value, images, key];
  if (sending || (!text.trim() && !sent.length)) return;
  nonce ??= crypto.getRandomValues(new Uint32Array(3)).join("-");
  sending = true;
  closeSuggestions();
  try {
    await request("composer.send", { key: nonce, text, images: sent, steer });
    if (key !== from && from !== "new") saveDraft(from, { text: "", images: [] });
    else forget(text, sent);
    remember(text);
    follow();
  } catch (error) {
    complain(error);
  } finally {
    sending = false;
  }
}

/** Whatever was typed while the message was on its way stays. */
function forget(text, sent) {
  const clear = () => {
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    changed();
  };
  images = images.filter((image) => !sent.includes(image));
  [nonce, recalled] = [null, -1];
  showImages();
  if (composing) box.addEventListener("compositionend", clear, { once: true });
  else clear();
}

function recall(step) {
  const history = sentLately();
  if (box.value !== (history[recalled] ?? "") || recalled + step < -1 || recalled + step >= history.length) return false;
  const rest = step > 0 ? box.value.slice(0, box.selectionStart) : box.value.slice(box.selectionEnd);
  if (rest.includes("\n")) return false;
  box.value = history[(recalled += step)] ?? "";
  changed();
  return true;
}

function attach(files) {
  const to = key;
  const each = [...files].map(async (file) => {
    const image = await upload(await request("composer.session"), file);
    if (to === key) images = [...images, image];
    showImages();
    changed();
  });
  uploads = Promise.all([uploads, ...each.map((done) => done.catch(complain))]);
}

function showImages() {
  const shelf = byId("attached");
  const thumbnail = (image) => {
    const button = Object.assign(document.createElement("button"), { title: shelf.dataset.remove });
    button.append(Object.assign(new Image(), { alt: `${shelf.dataset.remove}: ${shelf.dataset.alt}` }));
    button.firstChild.dataset.image = `${image.session ?? key}/${image.digest}`;
    button.onclick = () => ((images = images.filter((other) => other !== image)), showImages(), changed());
    return button;
  };
  shelf?.replaceChildren(...images.map(thumbnail));
  syncImages();
}

function onKey(event) {
  const withCommand = event.ctrlKey || event.metaKey;
  if (suggestionKey(event, box)) return true;
  if (event.key === "Escape") return byId("stop")?.click(), true;
  if (event.key === "ArrowUp" || event.key === "ArrowDown") return !event.shiftKey && recall(event.key === "ArrowUp" ? 1 : -1);
  // On a touch screen, Enter makes a new line.
  if (event.key !== "Enter" || event.shiftKey || (isTouched() && !withCommand)) return false;
  send(withCommand && !!byId("steer"));
  return true;
}

function on(type, listener) {
  document.addEventListener(type, (event) => event.target === box && listener(event));
}

on("keydown", (event) => !isComposing(event) && onKey(event) && event.preventDefault());
on("compositionstart", () => (composing = true));
on("compositionend", () => ((composing = false), syncComposer(), suggest(box)));
on("input", () => {
  if (!sending) nonce = null;
  changed();
  if (!composing) suggest(box);
});
on("focusout", closeSuggestions);
on("paste", (event) => {
  const pasted = [...event.clipboardData.files].filter((file) => file.type.startsWith("image/"));
  if (pasted.length && !event.clipboardData.getData("text/plain")) event.preventDefault(), attach(pasted);
});
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  if (box?.isConnected) attach(event.dataTransfer.files);
});
addEventListener("click", ({ target }) => {
  const id = target.closest("button")?.id;
  if (id === "send" || id === "steer") send(id === "steer");
  if (id === "attach") byId("picker").click();
});
byId("picker").onchange = ({ target }) => (attach(target.files), (target.value = ""));
