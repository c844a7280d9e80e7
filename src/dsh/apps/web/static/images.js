// Images go to and from the server with the token in a header, which an <img> cannot send.
import { token } from "./socket.js";

const addresses = new Map();

async function call(path, options = {}) {
  const response = await fetch(`/api/images/${path}`, { ...options, headers: { Authorization: `Bearer ${token()}` } });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Gives the block that stands for the image in a message. */
export async function upload(session, file) {
  return { ...(await (await call(session, { method: "POST", body: file })).json()), session };
}

export function syncImages() {
  for (const image of document.querySelectorAll("img[data-image]:not([src])")) {
    const path = image.dataset.image;
    if (!addresses.has(path)) addresses.set(path, call(path).then((got) => got.blob()).then(URL.createObjectURL));
    addresses.get(path).then((address) => (image.src = address), () => {});
  }
}
