// What to tell the user before a request is sent. A model answers anything with confidence, and so does not.
//
// A problem is { field, message } and may have:
//   blocks     it cannot be sent at all. Any other may be sent anyway.
//   index      its place in the field's text
//   mended     the field's text, put right
//   question   the number of its question

import { attempt, write } from "./json.js";
import { NOUNS, lines, options } from "./questions.js";

const SEPARATOR = /[,;|\t，、；]/;
// "[URGENT] Help" and "[12:30] Hello" are text.
const MEANT_AS_JSON = /^\s*(\{|\[\s*([[{"']|$)|\[[^\]]*,[^\]]*\]\s*$)/;

const folded = (name) => name.toLowerCase().replace(/[\s_-]+/g, " ").trim();
const repeated = (names, key = (name) => name) => {
  const seen = new Set();
  return names.find((name) => seen.size === seen.add(key(name)).size);
};

function isBlank(value) {
  if (value instanceof Map || Array.isArray(value)) return [...value.values()].every(isBlank);
  return value === null || (typeof value === "string" && !value.trim());
}

export function* stateProblems({ state, images }) {
  const [value, error] = attempt(state);
  if (error && MEANT_AS_JSON.test(state)) {
    const message = `This is not valid JSON, so the model would get it as plain text. ${error.message}`;
    yield { field: "state", message, index: error.index };
  } else if (isBlank(error ? state : value) && !images.length) {
    yield { field: "state", message: "The state is empty, so any answer would be a guess. Write what the questions are about." };
  }
}

export function* questionProblems(questions) {
  const names = new Set();
  for (const [number, question] of questions.entries()) {
    const found = [...(question.type === "json" ? jsonProblems(question) : fieldProblems(question))];
    if (!question.name.trim()) found.unshift({ field: "name", blocks: true, message: "Give the question a name, such as “team”." });
    else if (names.has(question.name)) found.unshift({ field: "name", blocks: true, message: `Another question is named “${question.name}”. Rename one.` });
    names.add(question.name);
    yield* found.map((problem) => ({ ...problem, question: number }));
  }
}

function* jsonProblems({ json }) {
  const [value, error] = attempt(json);
  if (error) yield { field: "json", blocks: true, message: `This is not valid JSON. ${error.message}`, index: error.index };
  else if (!(value instanceof Map)) yield { field: "json", blocks: true, message: `Write the question between { and }, not as ${write(value).slice(0, 30)}.` };
}

function* fieldProblems({ type, instructions, criteria }) {
  if (!instructions.trim()) {
    yield { field: "instructions", message: "The question is blank, and the model never sees its name. Write what it should decide." };
  }
  const problem = type in NOUNS && criteriaProblem(type, criteria);
  if (problem) yield { field: "criteria", ...problem };
}

function criteriaProblem(type, criteria) {
  const [noun, listed, parsed] = [NOUNS[type], lines(criteria), options(criteria)];
  const names = type === "score" ? listed : parsed.map(([name]) => name);
  if (!names.length) return { blocks: true, message: `List the ${noun}s, one on each line.` };
  const twice = repeated(names);
  if (twice !== undefined) {
    return { blocks: type !== "score", message: `The ${noun} “${twice}” is listed twice. Remove or rename one.` };
  }
  const joined = listed.filter((line) => isSeveral(line, type, listed.length));
  if (joined.length) {
    const mended = listed.flatMap((line) => (joined.includes(line) ? lines(line.split(SEPARATOR).join("\n")) : line)).join("\n");
    return { message: `“${joined[0]}” would be one ${noun}. Put each on a line of its own.`, mended };
  }
  const alike = repeated(parsed.map(([name]) => name), folded);
  if (alike !== undefined) return { message: `Two ${noun}s are named “${alike}”, or nearly so. Remove or rename one.` };
  if (names.length === 1 && type !== "multi") return { message: `A single ${noun} always gets 100%. Add at least one more.` };
}

// Whether a line looks like a list. Beside other lines, "Yes, definitely" and a level's sentence are not one.
function isSeveral(line, type, count) {
  const [[name, about]] = options(line);
  const parts = (text) => text.split(SEPARATOR).filter((part) => part.trim()).length;
  if (count === 1) return parts(name) > 1 || (about ?? "").split(SEPARATOR).slice(1).some((part) => part.includes(": "));
  return type !== "score" && parts(name) > 2;
}
