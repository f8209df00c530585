// Keeps unsent text through a reload. It is in this tab's own storage, and so goes when the tab is closed.

const box = document.getElementById("message");

// A browser may forbid storage, and the chat must still work.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}

export function keepUnsent() {
  withStorage((storage) => storage.setItem(box.dataset.owner, box.value));
}

if (box) {
  withStorage((storage) => (box.value ||= storage.getItem(box.dataset.owner) ?? ""));
  box.addEventListener("input", keepUnsent);
} else {
  withStorage((storage) => storage.clear()); // they have withdrawn, or the chat is closed
}
