// The form: its questions and images, the marks on its fields, and taking a change back.

import { $, $$, button, clone, element } from "./dom.js";
import { attempt } from "./json.js";
import { fieldsOf, questionJson } from "./questions.js";

const FIELDS = ["name", "type", "instructions", "criteria", "json"];
const HINTS = {
  choice: "One option a line. A description may follow a colon",
  score: "One level a line, lowest first",
  multi: "One tag a line. A description may follow a colon",
};

const images = new WeakMap(); // From each one's element to its name and data URI.
const undoable = []; // [what was done, how to take it back], the latest last.

const cards = () => $$(".question");
const read = (card) => Object.fromEntries(FIELDS.map((field) => [field, $(`.${field}`, card).value]));
export const changed = () => $("#form").dispatchEvent(new Event("input"));

export function readForm() {
  return { state: $("#state").value, questions: cards().map(read), images: $$(".image").map((chip) => images.get(chip)) };
}

function showUndo() {
  $("#undo").hidden = !undoable.length;
  $("#undo span").textContent = undoable.at(-1)?.[0] ?? "";
  changed();
}

function offerUndo(done, takeBack) {
  undoable.push([done, takeBack]);
  showUndo();
}

export function undo() {
  undoable.pop()[1]();
  showUndo();
}

function remove(item, name) {
  const [list, place] = [item.parentNode, [...item.parentNode.children].indexOf(item)];
  item.remove();
  offerUndo(`Removed ${name ? `“${name}”` : "a question"}.`, () => {
    list.insertBefore(item, list.children[place] ?? null);
    item.scrollIntoView({ block: "nearest" });
  });
  $("#undo button").focus();
}

function fill(card, fields) {
  for (const [field, value] of Object.entries(fields)) $(`.${field}`, card).value = value;
  const type = (card.dataset.type = $(".type", card).value);
  $(".instructions", card).hidden = type === "json";
  $(".json-field", card).hidden = type !== "json";
  $(".criteria-field", card).hidden = !(type in HINTS);
  $(".criteria-field .hint", card).textContent = HINTS[type] ?? "";
}

// The question goes along to and from JSON. JSON that the fields cannot hold stays in its own, for a change of mind.
function changeType(card) {
  const [now, before] = [read(card), card.dataset.type];
  const [parsed] = attempt(now.json);
  const plain = parsed instanceof Map && fieldsOf(parsed);
  const fits = plain && plain.type !== "json";
  if (now.type === "json" && (fits || !now.json.trim())) fill(card, { json: questionJson({ ...now, type: before }) });
  else fill(card, before === "json" && fits ? { ...plain, type: now.type } : {});
}

function questionCard(fields) {
  const card = clone("#question");
  const name = $(".name", card);
  fill(card, fields);
  name.onchange = () => {
    name.value = name.value.trim();
    changed();
  };
  $(".type", card).oninput = () => changeType(card);
  $(".remove", card).onclick = () => remove(card, name.value);
  return card;
}

export function addQuestion(type) {
  const taken = new Set(cards().map((card) => read(card).name));
  let number = taken.size + 1;
  while (taken.has(`question_${number}`)) number += 1;
  const card = questionCard({ name: `question_${number}`, type });
  $("#questions").append(card);
  changed();
  $(".instructions", card).focus();
}

// On a canvas, since the page's policy lets it load no image from data.
async function drawThumbnail(canvas, uri) {
  const bytes = Uint8Array.from(atob(uri.split(",")[1] ?? ""), (character) => character.charCodeAt(0));
  const bitmap = await createImageBitmap(new Blob([bytes])).catch(() => null); // The server reads more formats than a browser.
  if (!bitmap) return;
  const side = Math.min(bitmap.width, bitmap.height);
  const crop = [(bitmap.width - side) / 2, (bitmap.height - side) / 2, side, side];
  canvas.getContext("2d").drawImage(bitmap, ...crop, 0, 0, canvas.width, canvas.height);
  canvas.hidden = false;
}

function imageChip(image) {
  const chip = clone("#image");
  images.set(chip, image);
  $(".file", chip).textContent = image.name;
  $(".remove", chip).onclick = () => remove(chip, image.name);
  drawThumbnail($("canvas", chip), image.uri);
  return chip;
}

export async function addImage(file) {
  const uri = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
  $("#images").append(imageChip({ name: file.name, uri }));
  changed();
}

// Replaces the parts that are given. With `done`, which says what happened, that can be taken back.
export function writeForm({ state, questions, images: attached }, done) {
  const before = [$("#state").value, cards(), $$(".image")];
  const put = (text, asked, chips) => {
    if (state !== undefined) $("#state").value = text;
    if (questions) $("#questions").replaceChildren(...asked);
    if (attached) $("#images").replaceChildren(...chips);
  };
  put(state, questions?.map(questionCard), attached?.map(imageChip));
  if (done) offerUndo(done, () => put(...before));
  else changed();
}

export const fieldOf = ({ field, question }) => (question === undefined ? $(`#${field}`) : $(`.${field}`, cards()[question]));

export function goTo(problem) {
  const field = fieldOf(problem);
  field.focus({ preventScroll: true });
  if (problem.index !== undefined) field.setSelectionRange(problem.index, problem.index + 1);
  field.scrollIntoView({ block: "center" });
}

function note(problem, id) {
  const line = Object.assign(element("p", problem.blocks ? "problem error" : "problem warning", problem.message), { id });
  if (problem.index !== undefined) line.append(" ", button("Show me", () => goTo(problem)));
  if (problem.mended) {
    const split = () => {
      fieldOf(problem).value = problem.mended;
      changed();
    };
    line.append(" ", button("Split it", split));
  }
  return line;
}

let marked = ""; // Drawing the same notes again would take a button from under a click.

// Each problem stands under its field.
export function mark(problems) {
  const key = JSON.stringify(problems);
  if (key === marked && problems.every((problem) => fieldOf(problem).ariaInvalid) && $$(".problem").length === problems.length) return;
  marked = key;
  for (const line of $$(".problem")) line.remove();
  for (const field of $$("[aria-invalid]")) ["aria-invalid", "aria-describedby", "data-blocks"].forEach((name) => field.removeAttribute(name));
  for (const [number, problem] of problems.entries()) {
    const field = fieldOf(problem);
    field.setAttribute("aria-invalid", "true");
    field.setAttribute("aria-describedby", `problem-${number}`);
    if (problem.blocks) field.dataset.blocks = "";
    (field.closest(".row, label") ?? field).after(note(problem, `problem-${number}`));
  }
}
