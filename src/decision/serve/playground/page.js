// The playground: keeping the work, asking the server, and showing what came of it.

import { answerCard } from "./answers.js";
import { questionProblems, stateProblems } from "./checks.js";
import { $, $$, element } from "./dom.js";
import { addImage, addQuestion, changed, fieldOf, goTo, mark, readForm, undo, writeForm } from "./form.js";
import { parse, write } from "./json.js";
import { fieldsOf, questionJson, questionsJson } from "./questions.js";
import { body, curl, isJson, python } from "./request.js";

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
  images: [],
};
const BASE = new URL(".", location.href).href.replace(/\/$/, "");
const NO_RESPONSE = "No response.";

let start = EXAMPLE; // Or the server's own questions.
let startedFrom = ""; // The server's own questions, as they were when this work began.
let storageKey = null; // Once the model is known.
let storedImages = [];
let view = "curl";
let lastResponse = NO_RESPONSE;
let running = null; // The AbortController of the request in flight.
let asked = null; // The body that the answers on show belong to.
let checking = false; // A field is not marked as blank before the user has had the chance to fill it.
let refused = null; // The server's complaint about a field, and the text that it was about.
const accepted = new Set(); // The doubts that the user has sent anyway.

// Keeping the work

function keep({ state, questions, images }) {
  if (!storageKey) return;
  const store = (key, value) => {
    try {
      localStorage.removeItem(key); // If the new one does not fit, the old one must not come back in its place.
      localStorage.setItem(key, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  };
  $("#unkept-text").hidden = store(storageKey, { state, questions, startedFrom });
  if (images.length === storedImages.length && images.every((image, index) => image === storedImages[index])) return;
  storedImages = images;
  $("#unkept-images").hidden = store(`${storageKey} images`, images);
}

function kept(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null; // The browser allows no storage.
  }
}

// The server

class Refused extends Error {
  constructor(message, status, path = []) {
    super(message);
    Object.assign(this, { status, path });
  }
}

// The response's text, which is JSON.
async function call(path, { headers, ...settings } = {}) {
  const key = $("#key").value.trim();
  if (!/^[!-~]*$/.test(key)) throw new Refused("A key has no spaces or accents. Copy it again.", 401);
  let response, text;
  try {
    response = await fetch(`${BASE}/${path}`, { ...settings, headers: { ...headers, ...(key && { Authorization: `Bearer ${key}` }) } });
    text = await response.text();
  } catch (error) {
    throw new Refused(`The server did not answer (${error.message}). Is it still running?`);
  }
  const { status } = response;
  if (!response.headers.get("content-type")?.includes("json")) throw new Refused(`Something other than the server answered, with the status ${status}.`);
  if (response.ok) return text;
  const { loc = [], msg = `The server answered with the status ${status}.` } = JSON.parse(text).detail?.[0] ?? {};
  const ofKey = key ? "The key is wrong." : "The key is missing. Enter the server's key.";
  throw Object.assign(new Refused(status === 401 ? ofKey : msg, status, loc.slice(1)), { text });
}

const questionsIn = (answer) => [...answer.get("questions")].map(([name, question]) => ({ name, ...fieldsOf(question) }));

async function takeOwnQuestions() {
  const answer = await call("playground/questions").then(parse, () => null);
  if (!answer?.get("questions").size) return; // There are none, or the key is still to come.
  const [form, keys, own] = [readForm(), answer.get("state_keys"), write(answer.get("questions"))];
  const untouched = body(form) === body(EXAMPLE);
  start = { state: keys.length ? write(new Map(keys.map((key) => [key, ""]))) : "", questions: questionsIn(answer), images: [] };
  if (own === startedFrom) return changed();
  startedFrom = own;
  if (untouched) writeForm(start);
  else writeForm({ questions: start.questions }, "Loaded the server's own questions.");
}

async function begin() {
  const [health, openapi] = await Promise.all(["health", "openapi.json"].map(async (path) => (await fetch(path)).json()));
  const key = `decision playground ${location.pathname} ${health.model}`;
  const work = kept(key);
  startedFrom = work?.startedFrom ?? "";
  $("#key-section").hidden = !openapi.security;
  writeForm(work ? { ...work, images: kept(`${key} images`) ?? [] } : EXAMPLE);
  storageKey = key;
  if (!openapi.security) await takeOwnQuestions();
  $("#model").textContent = health.model ?? "";
}

// Checking

function problemsOf(form) {
  // The server's own questions are as its heads and thresholds need them, so they are not doubted.
  const own = new Set(start === EXAMPLE ? [] : start.questions.map(questionJson));
  const ofQuestions = [...questionProblems(form.questions)].filter((each) => each.blocks || !own.has(questionJson(form.questions[each.question])));
  return [...stateProblems(form), ...ofQuestions];
}

const doubtKey = (problem, form) => JSON.stringify([problem.field, problem.question === undefined ? form.state : form.questions[problem.question]]);

// The field that a refusal is about, if any.
function problemIn({ status, message, path: [part, name, key, ...rest] }, form) {
  const number = part === "questions" ? form.questions.findIndex((each) => each.name === name) : -1;
  const problem = { blocks: true, message: message.replace(/^[a-z]/, (letter) => letter.toUpperCase()) };
  if (status === 401) return { ...problem, field: "key" };
  if (part === "state") return { ...problem, field: "state" };
  if (part === "images") return { ...problem, field: "attach", message: name === undefined ? problem.message : `${form.images[name].name}: ${message}` };
  if (number < 0) return problem;
  if (form.questions[number].type !== "json") return { ...problem, question: number, field: ["instructions", "criteria"].includes(key) ? key : "name" };
  return { ...problem, question: number, field: "json", message: key ? `In “${[key, ...rest].join(".")}”: ${message}` : problem.message };
}

function refresh() {
  const form = readForm();
  const sent = body(form);
  if (refused && refused.about !== sent + $("#key").value) refused = null;
  const problems = problemsOf(form);
  checking &&= problems.length > 0;
  mark([...problems.filter((each) => checking || each.index !== undefined), ...(refused ? [refused.problem] : [])]);
  if (!checking) $("#held").hidden = true;
  $("#state-kind").textContent = isJson(form.state) ? "Sent as JSON" : "Sent as text";
  $("#stale").hidden = asked === null || asked === sent;
  $("#answers").classList.toggle("stale", !$("#stale").hidden);
  $("#code").textContent = { curl, python, response: () => lastResponse }[view](form, BASE, !$("#key-section").hidden);
  keep(form);
}

// Stops at the problems, and takes the user to the first.
function hold(problems, verb) {
  const blocking = problems.filter(({ blocks }) => blocks);
  checking = true;
  refresh();
  $("#held").hidden = false;
  $("#held span").textContent = `Not ${verb}: check the marked ${problems.length > 1 ? "fields" : "field"}.`;
  $("#anyway").hidden = blocking.length > 0;
  goTo(blocking[0] ?? problems[0]);
}

// Deciding

function clearResults(message = "") {
  [asked, refused, lastResponse] = [null, null, NO_RESPONSE];
  $("#error").hidden = $("#held").hidden = true;
  $("#timing").textContent = "";
  $("#answers").replaceChildren(...(message ? [element("p", "empty", message)] : []));
}

function showError(error, form) {
  const problem = problemIn({ path: [], message: error.message, ...error }, form);
  const about = problem.question === undefined ? "" : `“${form.questions[problem.question].name}”: `;
  clearResults();
  if (error.text) lastResponse = write(parse(error.text));
  if (error.status === 401) $("#key-section").hidden = false;
  if (problem.field) refused = { problem, about: body(form) + $("#key").value };
  $("#error").hidden = false;
  $("#error").textContent = about + problem.message;
  refresh();
  if (refused && fieldOf(problem)) goTo(problem);
  else $("#error").scrollIntoView({ block: "nearest" });
}

function showAnswers(form, text, milliseconds) {
  const result = JSON.parse(text);
  const warnings = (result.warnings ?? []).map(({ message }) => element("p", "message warning", message));
  $("#answers").replaceChildren(...warnings, ...form.questions.map(({ name }) => answerCard(name, result.answers[name])));
  const [server, total, tokens] = [result.latency_ms, milliseconds, result.usage.input_tokens].map((value) => Math.round(value).toLocaleString("en"));
  $("#timing").textContent = `${server} ms in the server · ${total} ms in all · ${tokens} tokens`;
  [asked, lastResponse] = [body(form), write(parse(text))];
  refresh();
  const { top } = $("#results").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $("#results").scrollIntoView();
}

// The server drops the rest of a request when its client leaves.
function stop() {
  running?.abort();
  running = null;
  $("#waiting").hidden = true;
}

async function decide(anyway = false) {
  await ready;
  stop();
  const form = readForm();
  if (!form.questions.length) return showError(new Refused("There is no question. Add one first."), form);
  const problems = problemsOf(form);
  if (anyway) for (const problem of problems) accepted.add(doubtKey(problem, form));
  const open = problems.filter((problem) => problem.blocks || !accepted.has(doubtKey(problem, form)));
  clearResults(open.length ? "Nothing was sent." : "Deciding…");
  if (open.length) return hold(open, "sent");

  const { signal } = (running = new AbortController());
  const started = performance.now();
  const tick = () => ($("#seconds").textContent = `${Math.floor((performance.now() - started) / 1000)} s`);
  const timer = setInterval(tick, 1000);
  signal.onabort = () => clearInterval(timer);
  tick();
  checking = true;
  $("#waiting").hidden = false;
  refresh();
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: body(form), signal };
  const outcome = await call("v1/systemone", request).catch((error) => error);
  if (signal.aborted) return;
  stop();
  if (outcome instanceof Error) showError(outcome, form);
  else showAnswers(form, outcome, performance.now() - started);
}

// Files and the clipboard

function saveQuestions() {
  const { questions } = readForm();
  const blocking = [...questionProblems(questions)].filter(({ blocks }) => blocks);
  if (blocking.length) return hold(blocking, "saved");
  const content = `${questionsJson(questions)}\n`;
  return withFile("Not saved", async () => {
    await call("playground/questions?name=questions.json", { method: "POST", body: content }); // --questions must take it.
    const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: "questions.json" }).click();
  });
}

const loadQuestions = (file) =>
  withFile("Not loaded", async () => {
    const answer = await call(`playground/questions?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });
    writeForm({ questions: questionsIn(parse(answer)) }, `Loaded “${file.name}”.`);
  });

async function withFile(failure, work) {
  $("#file-error").hidden = true;
  await work().catch((error) => {
    $("#file-error").hidden = false;
    $("#file-error").textContent = `${failure}. ${error.message}`;
  });
}

async function attach(files) {
  for (const file of [...files]) await addImage(file).catch(() => showError(new Refused(`${file.name} cannot be read.`), readForm()));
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

function onFiles(opener, input, take) {
  $(opener).onclick = () => $(input).click();
  $(input).onchange = async ({ target }) => {
    await take(target.files);
    target.value = ""; // So that the same file can be chosen again.
  };
}

for (const button of $$("[data-add]")) {
  button.onclick = () => {
    checking = false;
    addQuestion(button.dataset.add);
  };
}
for (const button of $$("[data-view]")) {
  button.onclick = () => {
    view = button.dataset.view;
    for (const each of $$("[data-view]")) each.setAttribute("aria-pressed", each === button);
    refresh();
  };
}
onFiles("#attach", "#files", attach);
onFiles("#load", "#questions-file", ([file]) => file && loadQuestions(file));
$("#save").onclick = saveQuestions;
$("#copy").onclick = copy;
$("#undo button").onclick = undo;
$("#anyway").onclick = () => decide(true);
$("#reset").onclick = () => writeForm(start, "Started over.");
$("#cancel").onclick = () => {
  stop();
  clearResults("Cancelled.");
  refresh();
};
$("#key").onchange = () => (ready = takeOwnQuestions());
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

let ready = begin()
  .catch((error) => showError(new Refused(`The server did not answer (${error.message}). Reload the page.`), readForm()))
  .finally(() => ($("#form").inert = false));
