// Sends without a reload, and shows a reply as it is written. The server renders and decides everything.

import { keepUnsent } from "./unsent.js";

const address = document.querySelector("main").dataset.page;
const [turns, notice, announcer, form, box] = ["turns", "notice", "announcer", "send", "message"].map((id) =>
  document.getElementById(id),
);
const otherTabs = new BroadcastChannel("chat");
const hasKeyboard = matchMedia("(pointer: fine)").matches;
let stream = null;
let sending = false;
let latest = 0;

function toEnd() {
  scrollTo(0, document.body.scrollHeight);
}

// Follow the newest text, unless the reader has scrolled up.
function keepingPlace(change) {
  const atEnd = innerHeight + scrollY > document.body.scrollHeight - 60;
  change();
  if (atEnd) toEnd();
}

function tell(text) {
  keepingPlace(() => (notice.textContent = text));
}

async function load(options) {
  const response = await fetch(address, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 404) location.reload();
  if (!page.getElementById("notice")) throw new Error("not the site's own page");
  // The chat may have closed since this page was loaded. Their unsent text stays where they can copy it.
  const closed = !page.getElementById("send") && page.getElementById("closing");
  if (closed) document.getElementById("closing").textContent = closed.textContent;
  return { ok: response.ok, page };
}

// Unchanged turns are left alone, so that focus and selections survive.
function show(page) {
  const fresh = [...page.getElementById("turns").children];
  keepingPlace(() =>
    fresh.forEach((turn, index) => {
      const old = turns.children[index];
      if (!old) turns.append(turn);
      else if (!old.isEqualNode(turn)) old.replaceWith(turn);
    }),
  );
  listen();
}

async function refresh() {
  const request = ++latest;
  announcer.textContent = "";
  try {
    const { page } = await load();
    if (request === latest) show(page);
  } catch {
    if (request === latest) setTimeout(refresh, 2000); // the server may be restarting
  }
}

function listen() {
  stream?.close();
  const reply = turns.querySelector("[data-stream]");
  if (!reply) return;
  const source = (stream = new EventSource(reply.dataset.stream));
  const turn = reply.closest("article").id;
  source.onmessage = (event) => keepingPlace(() => (reply.innerHTML = JSON.parse(event.data)));
  source.addEventListener("end", async () => {
    source.close();
    tell("");
    await refresh();
    announcer.textContent = document.getElementById(turn).lastElementChild.innerText;
  });
  source.onerror = () => {
    source.close();
    setTimeout(refresh, 1000);
  };
}

// The form keeps its name while its text is the same, so that the server knows a repeat of it.
function rename() {
  form.elements.form.value = crypto.getRandomValues(new BigUint64Array(1))[0];
}

async function submit(sender) {
  const sent = box.value;
  const { ok, page } = await load({ method: "POST", body: new URLSearchParams(new FormData(sender)) });
  tell(page.getElementById("notice").textContent);
  if (!ok) return;
  if (sender === form) {
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    keepUnsent();
    rename();
  }
  latest++;
  show(page);
  toEnd();
  if (hasKeyboard) box.focus();
  otherTabs.postMessage("changed");
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending) return;
  sending = true;
  try {
    await submit(event.target);
  } catch {
    tell("The site could not be reached. Please send that again in a moment.");
  } finally {
    sending = false;
  }
});

box?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && hasKeyboard && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    if (box.value.trim()) form.requestSubmit();
  }
});

for (const time of document.querySelectorAll("time")) {
  const parts = { day: "numeric", month: "long", year: "numeric", hour: "2-digit", minute: "2-digit" };
  time.textContent = new Date(time.dateTime).toLocaleString("en-GB", { ...parts, timeZoneName: "short" });
}

box?.addEventListener("input", rename);
otherTabs.onmessage = refresh;
document.addEventListener("visibilitychange", () => document.hidden || refresh());
otherTabs.postMessage("changed"); // this page may follow a removal
listen();
if (!location.hash.startsWith("#turn-")) {
  history.scrollRestoration = "manual";
  toEnd();
  if (hasKeyboard) box?.focus();
}
