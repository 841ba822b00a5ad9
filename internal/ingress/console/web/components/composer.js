import { h, icon, setChildren } from "../dom.js";
import { randomId } from "../format.js";
import { button, form, toast } from "./ui.js";

const maxFiles = 10;
const maxFileBytes = 10 << 20;

/** @typedef {{name: string, mime: string, data_base64: string}} Upload */

/** @param {File} file @returns {Promise<Upload>} */
const encode = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve({ name: file.name, mime: file.type, data_base64: String(reader.result).replace(/^[^,]*,?/, "") });
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(file);
});

/**
 * The chat's message box. Resending an unchanged draft after a failure reuses
 * its idempotency key, so the draft cannot start two runs.
 * @param {string} placeholder @param {() => unknown} stop
 * @param {(message: string, attachments: Upload[], idempotencyKey: string) => Promise<void>} send
 */
export function composer(placeholder, stop, send) {
  /** @type {File[]} */
  let files = [];
  let key = randomId();
  const chips = h("div", { class: "row" });
  const changed = () => {
    key = randomId();
    submit.disabled = !text.value.trim() && !files.length;
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
    setChildren(chips, files.map((file) => button(`${file.name} ×`, () => {
      files = files.filter((other) => other !== file);
      changed();
    }, { class: "chip", "aria-label": `Remove ${file.name}` })));
  };
  /** @param {Iterable<File> | null | undefined} more */
  const attach = (more) => {
    for (const file of more ?? []) {
      if (files.length < maxFiles && file.size <= maxFileBytes) files.push(file);
      else toast(`${file.name} was not attached: a message takes ${maxFiles} files of 10 MiB each.`);
    }
    changed();
  };

  const text = h("textarea", {
    rows: 1, placeholder, "aria-label": "Message", oninput: changed,
    onpaste: (/** @type {ClipboardEvent} */ event) => attach(event.clipboardData?.files),
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (!submit.disabled) element.requestSubmit();
    },
  });
  const fileInput = h("input", { type: "file", multiple: true, hidden: true, onchange() {
    attach(fileInput.files);
    fileInput.value = "";
  } });
  const submit = h("button", { class: "primary square", disabled: true, "aria-label": "Send" }, icon("send"));
  const stopButton = button([icon("stop"), "Stop"], stop, { hidden: true });
  const element = form(async () => {
    const message = text.value;
    const sent = [...files];
    await send(message, await Promise.all(sent.map(encode)), key);
    // Keep anything that the user typed while the message was being sent.
    text.value = text.value.startsWith(message) ? text.value.slice(message.length) : text.value;
    files = files.filter((file) => !sent.includes(file));
    changed();
  }, chips, h("div", { class: "box" }, button([icon("attach")], () => fileInput.click(), { class: "quiet square", "aria-label": "Attach files" }),
    text, stopButton, submit), fileInput);
  element.className = "composer";
  element.ondragover = (event) => event.preventDefault();
  element.ondrop = (event) => {
    event.preventDefault();
    attach(event.dataTransfer?.files);
  };
  return { element, focus: () => text.focus(), setBusy: (/** @type {boolean} */ busy) => { stopButton.hidden = !busy; } };
}
