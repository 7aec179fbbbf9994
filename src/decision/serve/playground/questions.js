// Between a question's fields in the form and its JSON. One that the fields cannot hold exactly has the type "json".

import { objectOf, write } from "./json.js";

// What each line of `criteria` is.
export const NOUNS = { choice: "option", multi: "tag", score: "level" };

export const lines = (block) => block.split("\n").map((line) => line.trim()).filter(Boolean);

// "billing: Charges and refunds" is an option and its description. "10:30" is an option.
export function options(criteria) {
  return lines(criteria).map((line) => {
    const [, name, description] = line.match(/^(.+?)\s*:(?:\s+(.*))?$/s) ?? [line, line];
    return [name, description ?? null];
  });
}

export function questionJson({ type, instructions, criteria, json }) {
  if (type === "json") return json.trim();
  const members = [["type", write(type)]];
  if (instructions.trim()) members.push(["instructions", write(instructions)]);
  if (type === "score") members.push(["criteria", write(lines(criteria))]);
  else if (type in NOUNS) members.push(["criteria", objectOf(options(criteria).map(([name, about]) => [name, write(about)]))]);
  return objectOf(members);
}

export const questionsJson = (questions) => objectOf(questions.map((each) => [each.name, questionJson(each)]));

// The fields for a parsed question. Heads and thresholds are bound to its exact wording, so nothing may be tidied away.
export function fieldsOf(question) {
  const [type, instructions = "", criteria = []] = ["type", "instructions", "criteria"].map((key) => question.get(key));
  const listed = criteria instanceof Map ? [...criteria].map(([name, about]) => (about === null ? name : `${name}: ${about}`)) : criteria;
  const plain = { type, instructions: String(instructions), criteria: [listed].flat().join("\n") };
  const json = write(question);
  // A text area turns a carriage return into a line feed.
  const fits = (type === "noul" || Object.hasOwn(NOUNS, type)) && questionJson(plain) === json && !json.includes("\\r");
  return fits ? plain : { type: "json", json };
}
