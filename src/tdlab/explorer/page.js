// The address holds the page's whole state. A control writes to it, and the links and the answer follow it.

const state = new URLSearchParams(location.search);
const [form, answer, stopped, command] = ["form", "#answer", "#stopped", "#command"].map((selector) =>
  document.querySelector(selector),
);
const narrow = matchMedia("(max-width: 620px)");
const TYPING_PAUSE = 400;
let stale = false, working = null, typing, recording;

function set(name, value) {
  state.set(name, value);
  for (const link of document.querySelectorAll("nav a")) {
    const { view, scene } = Object.fromEntries(new URLSearchParams(link.search));
    link.search = new URLSearchParams({ ...Object.fromEntries(state), view, scene });
  }
  // Browsers refuse a change of address for every pixel of a drag.
  clearTimeout(recording);
  recording = setTimeout(record, 60);
  stale = true;
  answer.ariaBusy = true;
}

function record() {
  history.replaceState(null, "", `?${state}`);
}

// One request at a time, and only the answer to the latest settings is shown.
function refresh() {
  clearTimeout(typing);
  return (working ??= catchUp().finally(() => (working = null)));
}

async function catchUp() {
  while (stale) {
    stale = false;
    const response = await send(`answer/${narrow.matches ? "narrow" : "wide"}?${state}`);
    const failed = '<p class="error" role="alert">tdlab failed on these settings; its terminal says why.</p>';
    const found = response?.ok ? await response.json() : { html: response ? failed : "", command: "" };
    if (stale) continue;
    answer.innerHTML = found.html;
    answer.ariaBusy = false;
    command.hidden = !found.command;
    command.querySelector("pre").textContent = found.command;
    command.querySelector("span").textContent = "";
  }
}

async function send(url, options) {
  const response = await fetch(url, options).catch(() => null);
  // A server that was started again on this port has another secret, and so knows no such page.
  stopped.hidden = Boolean(response) && response.status !== 404;
  return stopped.hidden ? response : null;
}

function disableOverridden() {
  for (const box of form.querySelectorAll("[data-overrides]")) {
    for (const name of JSON.parse(box.dataset.overrides)) form.elements[name].disabled = box.checked;
  }
}

form.addEventListener("input", async ({ target }) => {
  let value = target.type === "checkbox" ? target.checked : target.value;
  if (target.type === "range") {
    value = target.nextElementSibling.textContent = JSON.parse(target.dataset.stops)[value];
    target.setAttribute("aria-valuetext", value);
  } else if (target.type === "file") {
    const [file] = target.files;
    if (!file) return;
    const response = await send(`upload?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
    value = response?.ok ? await response.text() : "";
    target.nextElementSibling.textContent = file.name;
    target.value = ""; // so that the same file can be chosen again after an edit
  }
  set(target.name, value);
  disableOverridden();
  clearTimeout(typing);
  typing = setTimeout(refresh, target.matches("textarea, [type=text]") ? TYPING_PAUSE : 0);
});
form.addEventListener("focusout", refresh);
form.addEventListener("keydown", ({ key }) => key === "Enter" && refresh());
form.addEventListener("submit", (event) => event.preventDefault());

command.querySelector("button").addEventListener("click", async () => {
  await refresh();
  if (command.hidden) return;
  const text = command.querySelector("pre");
  const copied = await navigator.clipboard.writeText(text.textContent).then(() => true, () => false);
  if (!copied) getSelection().selectAllChildren(text);
  command.querySelector("span").textContent = copied ? "Copied." : "Selected: copy it with the keyboard.";
});

for (const nav of document.querySelectorAll("nav")) {
  nav.addEventListener("click", record);
  nav.addEventListener("keydown", ({ key, target, altKey, metaKey }) => {
    const next = { ArrowRight: target.nextElementSibling, ArrowLeft: target.previousElementSibling }[key];
    if (!altKey && !metaKey) next?.focus();
  });
}

function redraw() {
  stale = true;
  refresh();
}
narrow.addEventListener("change", redraw);
disableOverridden();
redraw();
