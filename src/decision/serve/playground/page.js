// The playground's form and results. Users' text only ever reaches the page as textContent or a field's value.

import { body, curl, isJson, options, python } from "./request.js";

const EXAMPLE = {
  state: "I was charged twice for the March invoice. Please refund the second payment today, because our card is now over its limit.",
  questions: [
    {
      name: "team",
      type: "choice",
      instructions: "Which team should take this ticket?",
      criteria: "billing: Charges, invoices and refunds\ntechnical: Errors and outages\nsales: Quotes and upgrades",
    },
    { name: "refund", type: "noul", instructions: "Does the customer ask for a refund?" },
    { name: "urgency", type: "score", instructions: "How urgent is this ticket?", criteria: "can wait\nthis week\ntoday" },
  ],
};
const HINTS = {
  choice: "One option a line. A description may follow a colon",
  score: "One level a line, lowest first",
  multi: "One tag a line. A description may follow a colon",
};
const BASE = new URL(".", location.href).href.replace(/\/$/, "");

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const clone = (id) => $(id).content.firstElementChild.cloneNode(true);
const percent = (p) => (p > 0 && p < 0.001 ? "<0.1%" : p > 0.999 && p < 1 ? ">99.9%" : `${(100 * p).toFixed(1)}%`);

const images = new Map(); // From each one's element to its name and data URI.
let view = "curl";
let lastResponse = "No response yet.";
let running = null; // The AbortController of the request in flight.
let asked = null; // The body that the answers on show belong to.

function readForm() {
  const questions = $$(".question").map((card) => ({
    name: $(".name", card).value.trim(),
    type: $(".type", card).value,
    instructions: $(".instructions", card).value,
    criteria: $(".criteria", card).value,
  }));
  return { state: $("#state").value, questions, images: [...images.values()] };
}

const dataUri = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });

// On a canvas, since the page's policy lets it load no image from data.
async function drawThumbnail(canvas, file) {
  const bitmap = await createImageBitmap(file).catch(() => null); // The server reads more formats than a browser.
  if (!bitmap) return;
  const side = Math.min(bitmap.width, bitmap.height);
  const crop = [(bitmap.width - side) / 2, (bitmap.height - side) / 2, side, side];
  canvas.getContext("2d").drawImage(bitmap, ...crop, 0, 0, canvas.width, canvas.height);
  canvas.hidden = false;
}

async function attach(files) {
  for (const file of [...files]) {
    const uri = await dataUri(file).catch(() => null);
    if (uri === null) return showError(`${file.name} cannot be read.`);
    const chip = clone("#image");
    $(".file", chip).textContent = file.name;
    $(".remove", chip).onclick = () => {
      images.delete(chip);
      chip.remove();
      refresh();
    };
    images.set(chip, { name: file.name, uri });
    $("#attach").before(chip);
    drawThumbnail($("canvas", chip), file);
    refresh();
  }
}

function addQuestion({ name, type, instructions = "", criteria = "" }) {
  const card = clone("#question");
  for (const [field, value] of Object.entries({ name, type, instructions, criteria })) $(`.${field}`, card).value = value;
  $(".remove", card).onclick = () => {
    card.remove();
    refresh();
  };
  $("#questions").append(card);
  return card;
}

function refresh() {
  const form = readForm();
  for (const card of $$(".question")) {
    const hint = HINTS[$(".type", card).value];
    $(".criteria-field", card).hidden = !hint;
    $(".criteria", card).required = Boolean(hint);
    $(".hint", card).textContent = hint ?? "";
  }
  const broken = /^\s*[{[]/.test(form.state) ? "Not valid JSON, so sent as text" : "Sent as text";
  $("#state-kind").textContent = isJson(form.state) ? "Sent as JSON" : broken;
  $("#answers").classList.toggle("stale", asked !== null && asked !== body(form));
  const write = { curl, python, response: () => lastResponse }[view];
  $("#code").textContent = write(form, BASE, !$("#key-section").hidden);
}

// [label, probability] in the order that the question gave.
function distribution(question, answer) {
  if (answer.type === "noul") return [["yes", answer.noul], ["no", 1 - answer.noul]];
  if (answer.type === "score") return Object.entries(answer.probabilities).map(([level, p]) => [answer.legend[level], p]);
  return options(question.criteria).map(([name]) => [name, answer.probabilities[name]]);
}

function answerCard(question, answer) {
  const card = clone("#answer");
  const rows = distribution(question, answer);
  const likeliest = rows.reduce((best, row) => (row[1] > best[1] ? row : best));
  const chosen = answer.selected?.map((tag) => rows.find(([name]) => name === tag)) ?? [likeliest];
  const notes = [];
  if ("score" in answer) notes.push(`score ${answer.score.toFixed(2)} of ${rows.length - 1}`);
  if ("confidence" in answer) notes.push(`confidence ${answer.confidence.toFixed(2)}`);
  if ("set_confidence" in answer) notes.push(`whole set ${percent(answer.set_confidence)}`);
  if ("answer_set" in answer) notes.push(`${percent(answer.coverage)} set: ${answer.answer_set.join(", ")}`);
  if ("model" in answer) notes.push(`by ${answer.model}`);
  $(".name", card).textContent = question.name;
  $(".verdict", card).textContent = chosen.map(([name]) => name).join("; ") || "no tags";
  $(".hint", card).textContent = notes.join(" · ");
  if (answer.type === "choice" || answer.type === "multi") rows.sort((a, b) => b[1] - a[1]);
  for (const row of rows) {
    const bar = clone("#bar");
    bar.classList.toggle("top", chosen.includes(row));
    $(".option", bar).textContent = $(".option", bar).title = row[0];
    $(".fill", bar).style.width = `${100 * row[1]}%`;
    $(".percent", bar).textContent = percent(row[1]);
    $(".bars", card).append(bar);
  }
  if ("automate" in answer) {
    const line = $(".automate", card);
    line.hidden = false;
    line.classList.toggle("certified", answer.automate);
    line.textContent = answer.automate ? "May be automated" : `Needs review: ${answer.reason}`;
  }
  return card;
}

function showAnswers(form, result, milliseconds) {
  const warnings = (result.warnings ?? []).map(({ message }) =>
    Object.assign(document.createElement("p"), { className: "message warning", textContent: message }),
  );
  $("#answers").replaceChildren(...warnings, ...form.questions.map((each) => answerCard(each, result.answers[each.name])));
  const [server, total, tokens] = [result.latency_ms, milliseconds, result.usage.input_tokens].map((value) =>
    Math.round(value).toLocaleString("en"),
  );
  $("#timing").textContent = `${server} ms in the server · ${total} ms in all · ${tokens} tokens`;
}

function showError(message) {
  $("#error").hidden = false;
  $("#error").textContent = message;
  $("#timing").textContent = "";
  $("#answers").replaceChildren();
}

async function decide() {
  running?.abort();
  const { signal } = (running = new AbortController());
  const form = readForm();
  const key = $("#key").value.trim();
  if (!/^[!-~]*$/.test(key)) return showError("A key is printable ASCII without spaces.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  $("#error").hidden = true;
  $("#timing").textContent = "Deciding…";
  const started = performance.now();
  try {
    const response = await fetch(`${BASE}/v1/systemone`, { method: "POST", headers, body: body(form), signal });
    const result = await response.json();
    lastResponse = JSON.stringify(result, null, 2);
    if (response.status === 401) $("#key-section").hidden = false;
    if (response.ok) showAnswers(form, result, performance.now() - started);
    else showError(result.error);
  } catch (error) {
    if (signal.aborted) return;
    showError(`The server did not answer (${error.message}). Is it still running?`);
  }
  asked = body(form);
  refresh();
  $("#results .heading").scrollIntoView({ block: "nearest" });
}

async function copy() {
  try {
    await navigator.clipboard.writeText($("#code").textContent);
    $("#copy").textContent = "Copied";
  } catch {
    // Over plain HTTP, browsers offer the clipboard only to pages from this machine.
    getSelection().selectAllChildren($("#code"));
    $("#copy").textContent = "Press Ctrl+C";
  }
  setTimeout(() => ($("#copy").textContent = "Copy"), 1500);
}

async function describeServer() {
  const [health, openapi] = await Promise.all(["health", "openapi.json"].map(async (path) => (await fetch(path)).json()));
  $("#key-section").hidden = !openapi.security;
  $("#model").textContent = health.model;
  refresh();
}

for (const button of $$("[data-add]")) {
  button.onclick = () => {
    const taken = new Set(readForm().questions.map(({ name }) => name));
    let number = taken.size + 1;
    while (taken.has(`question_${number}`)) number += 1;
    const card = addQuestion({ name: `question_${number}`, type: button.dataset.add });
    refresh();
    $(".instructions", card).focus();
  };
}
for (const button of $$("[data-view]")) {
  button.onclick = () => {
    view = button.dataset.view;
    for (const each of $$("[data-view]")) each.setAttribute("aria-pressed", each === button);
    refresh();
  };
}
$("#copy").onclick = copy;
$("#attach").onclick = () => $("#files").click();
$("#files").onchange = async ({ target }) => {
  await attach(target.files);
  target.value = ""; // So that the same file can be chosen again.
};
$("#state").onpaste = ({ clipboardData }) => {
  if (!clipboardData.types.includes("text/plain")) attach(clipboardData.files);
};
$("#form").oninput = refresh;
$("#form").onsubmit = (event) => {
  event.preventDefault();
  decide();
};
document.onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  $("#form").requestSubmit();
};

$("#state").value = EXAMPLE.state;
EXAMPLE.questions.forEach(addQuestion);
refresh();
describeServer();
