// One question of one row at a time. The server holds all state, and a label is on disk before the next row shows.

const SHORT_LIST = 9; // So many options each keep a digit. A longer list is searched.
const MOST_SHOWN = 200;
const STAGES = { teach: "Teaching", audit: "Audit, so no suggestions", review: "Review" };

const byId = (id) => document.getElementById(id);
const [filter, list] = [byId("filter"), byId("options")];
const count = (number) => number.toLocaleString("en");
const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ");

let questions, view, timer;
let busy = false;
let shown = []; // The options in the list: {word, description, digit, suggested}.
let current = -1; // The one that Enter takes.
let ticked = new Set();

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${location.hash.slice(1)}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  const reply = await response.json();
  if (response.status === 401) throw new Error("Open the whole address that the command printed, with the part after #.");
  if (!response.ok) throw new Error(reply.error ?? response.statusText);
  return reply;
}

function say(message) {
  byId("message").textContent = message ? message[0].toUpperCase() + message.slice(1) : "";
  byId("message").hidden = !message;
}

async function send(path, body) {
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  try {
    questions ??= await call("questions");
    show(await call(path, body));
    say(view.fault);
  } catch (error) {
    const lost = "The command has stopped, so this was not saved. All earlier labels are. Run it again to go on.";
    say(error instanceof TypeError ? lost : error.message);
    if (body) await call("row").then(show, () => {});
  } finally {
    busy = false;
  }
}

function answer(words) {
  if (view?.row) send("label", { text: view.row.text, question: view.row.question, words });
}

function choose(word) {
  if (!questions[view.row.question].several) return answer([word]);
  if (!ticked.delete(word)) ticked.add(word);
  filter.value = "";
  showOptions();
}

function show(next) {
  view = next;
  const { row, finished, touched } = view;
  const question = row && questions[row.question];
  byId("sheet").textContent = view.sheet;
  const standing = `about ${count(view.to_come)} to go · ${count(view.automated)} of ${count(view.rows)} rows would be automated now`;
  byId("counts").textContent = `${count(touched)} labelled · ${finished ? "finished" : standing}`;
  byId("progress").value = finished ? 1 : touched / (touched + view.to_come || 1);
  byId("work").hidden = byId("skip").hidden = !row;
  byId("waiting").hidden = Boolean(row || view.fault);
  byId("undo").disabled = !view.can_undo;
  byId("none").hidden = !row || question.several || question.none === null;
  byId("save").hidden = !question?.several;
  if (row) return showRow(row, question);
  byId("waiting").textContent = finished ? finishedText() : "Learning from your labels…";
  if (!finished && !view.fault) timer = setTimeout(() => send("row"), 200);
}

function finishedText() {
  const promise = `The model answered ${count(view.automated)} rows, and at most ${+(100 * view.max_error).toFixed(4)}% of those are wrong.`;
  const blank = `${count(view.finished.unanswered)} skipped rows have no answer.`;
  const lines = [`Finished: ${view.finished.path}`, view.automated && promise, view.finished.unanswered && blank];
  return lines.filter(Boolean).join("\n");
}

function showRow(row, question) {
  byId("stage").textContent = STAGES[row.stage];
  byId("place").textContent = `· row ${count(row.number)}${row.copies > 1 ? `, and ${count(row.copies - 1)} more with this text` : ""}`;
  const named = row.state.length > 1;
  byId("state").replaceChildren(...row.state.flatMap(([name, text]) => [named ? element("small", name) : "", element("p", text || "(no text)")]));
  byId("context").replaceChildren(...row.context.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
  byId("state").parentElement.scrollTop = 0;
  byId("question").textContent = question.instructions || row.question;
  ticked = new Set(question.several ? row.suggestions : []);
  filter.value = "";
  filter.hidden = question.options.length <= SHORT_LIST;
  filter.placeholder = `Type to find one of ${count(question.options.length)} options`;
  list.classList.toggle("several", question.several);
  showOptions();
  // On a phone, focus would bring up the keyboard over the suggestions.
  if (!filter.hidden && matchMedia("(pointer: fine)").matches) filter.focus();
}

function showOptions() {
  const question = questions[view.row.question];
  const suggestions = view.row.suggestions ?? [];
  const typed = searchable(filter.value).trim();
  shown = question.options.map(([word, description]) => ({ word, description }));
  if (!filter.hidden) shown = typed ? matches(shown, typed) : suggestedFirst(shown, suggestions);
  shown = shown.slice(0, MOST_SHOWN);
  shown.forEach((option, at) => {
    const rank = suggestions.indexOf(option.word);
    option.suggested = filter.hidden && !question.several ? rank === 0 : rank >= 0;
    option.digit = !typed && at < SHORT_LIST && (filter.hidden || option.suggested) ? at + 1 : null;
  });
  list.replaceChildren(...shown.map(button));
  if (!shown.length) list.append(element("small", "No option has these letters."));
  const noneSuggested = !question.several && suggestions[0] === question.none;
  byId("none").firstChild.textContent = noneSuggested ? "None of these (suggested) " : "None of these ";
  list.scrollTop = 0;
  point(typed ? 0 : question.several || noneSuggested ? -1 : shown.findIndex((option) => option.suggested));
}

function suggestedFirst(options, suggestions) {
  const rank = ({ word }) => (suggestions.includes(word) ? suggestions.indexOf(word) : suggestions.length);
  return options.toSorted((one, other) => rank(one) - rank(other));
}

function matches(options, typed) {
  const parts = typed.split(" ");
  const fit = ({ word, description }) => {
    const name = searchable(word);
    const has = (text) => parts.every((part) => text.includes(part));
    return [name === typed, name.startsWith(typed), has(name), has(`${name} ${searchable(description ?? "")}`)].indexOf(true);
  };
  return options.filter((option) => fit(option) >= 0).sort((one, other) => fit(one) - fit(other));
}

function button(option, at) {
  const made = Object.assign(document.createElement("button"), { type: "button", id: `option-${at}`, tabIndex: -1 });
  const text = element("span", option.word);
  if (option.description) text.append(element("small", option.description));
  made.append(option.digit ? element("kbd", option.digit) : "", text, option.suggested ? element("em", "suggested") : "");
  made.setAttribute("role", "option");
  made.setAttribute("aria-selected", ticked.has(option.word));
  made.addEventListener("click", () => choose(option.word));
  return made;
}

function point(at) {
  current = at < shown.length ? at : -1;
  [...list.children].forEach((each, index) => each.classList.toggle("current", index === current));
  list.children[current]?.scrollIntoView({ block: "nearest" });
  filter.setAttribute("aria-activedescendant", current < 0 ? "" : `option-${current}`);
}

const press = (id) => () => byId(id).hidden || byId(id).click();

function actionFor({ key, ctrlKey, metaKey, altKey, target }) {
  if (ctrlKey || metaKey || altKey) return key === "z" && !altKey && !filter.value && press("undo");
  if (!view?.row) return key === "ArrowLeft" && press("undo");
  if (key === "Enter" && target.parentElement?.tagName === "FOOTER") return null;
  if (key === "Enter") return current >= 0 ? () => choose(shown[current].word) : !filter.value && press("save");
  if (key === "ArrowDown" || key === "ArrowUp") return () => point(Math.max(0, Math.min(shown.length - 1, current + (key === "ArrowDown" ? 1 : -1))));
  if (filter.value) return null;
  const numbered = shown.find((option) => String(option.digit) === key);
  if (numbered) return () => choose(numbered.word);
  // Where a long list's names begin with digits, 0 is the start of a search.
  const zeroIsNone = filter.hidden || !shown.some((option) => option.word.startsWith("0"));
  return { ArrowLeft: press("undo"), ArrowRight: press("skip"), 0: zeroIsNone && press("none") }[key];
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const action = actionFor(event);
  if (!action) return void (event.key.length === 1 && !event.ctrlKey && !event.metaKey && filter.focus());
  event.preventDefault();
  // A key that is held down would label rows that nobody has read.
  if (!event.repeat || ["ArrowUp", "ArrowDown"].includes(event.key)) action();
});
filter.addEventListener("input", showOptions);
for (const [id, action] of Object.entries({
  undo: () => send("undo", {}),
  skip: () => answer(null),
  none: () => answer([questions[view.row.question].none]),
  save: () => answer([...ticked]),
})) {
  byId(id).addEventListener("click", (event) => {
    if (event.detail) byId(id).blur(); // So that Enter, next, is about the options again.
    action();
  });
}
send("row");
