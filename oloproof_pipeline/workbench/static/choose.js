// In a workspace, a blind pair's parts arrive from the collector. Nobody chooses before all of them are shown.

// A withheld output arrives as it was recorded, so that its sha256 can be checked. Its paths may name the run.
const TELLING = /\S*(?:run_[0-9A-Z]{26}|\.(?:png|jpe?g|webp|gif|avif|tiff?|bmp|heic|wav|mp3|flac|ogg|opus|m4a|mp4|webm|mov|mkv)\b)\S*/gi;
const TELLING_FIELDS = ["checkpoint", "run_id"];

const parts = Array.from(document.querySelectorAll("[data-case]"));

function update() {
  for (const text of document.querySelectorAll("[data-blind-text] [data-sealed]:not(.withheld) dd")) {
    const isTelling = TELLING_FIELDS.includes(text.previousElementSibling?.textContent);
    text.textContent = isTelling ? "(hidden)" : text.textContent.replace(TELLING, "(hidden)");
  }
  const seen = parts.every((part) => part.dataset.filled === "true");
  for (const button of document.querySelectorAll("button.choice")) button.disabled = !seen;
  for (const text of document.querySelectorAll("[data-blind-text][data-filled]")) text.hidden = false;
}

if (parts.length) {
  document.addEventListener("filled", update);
  update();
}
