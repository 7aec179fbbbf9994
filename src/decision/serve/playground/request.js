// From what the form holds to the request's JSON, and to code that sends it.

import { attempt, objectOf, write } from "./json.js";
import { questionsJson } from "./questions.js";

export function isJson(state) {
  const [value] = attempt(state);
  return value instanceof Map || Array.isArray(value);
}

export function body({ state, questions, images }) {
  const members = [["state", isJson(state) ? state.trim() : write(state)], ["questions", questionsJson(questions)]];
  return objectOf(images.length ? [...members, ["images", write(images.map(({ uri }) => uri))]] : members);
}

const shell = (word) => `'${word.replaceAll("'", "'\\''")}'`;

export function curl(form, base, needsKey) {
  const key = needsKey ? ['-H "Authorization: Bearer $DECISION_API_KEY"'] : [];
  const words = [`curl ${shell(`${base}/v1/systemone`)}`, ...key, "-H 'Content-Type: application/json'"];
  if (!form.images.length) return [...words, `-d ${shell(body(form))}`].join(" \\\n  ");
  // Through printf, which is built into the shell, since an image is too long for a program's argument.
  const opened = `${body({ ...form, images: [] }).slice(0, -2)},\n  "images": ["`;
  const files = form.images.map(({ name }) => `"$(base64 < ${shell(name)} | tr -d '\\n')"`).join(shell('", "'));
  return `printf %s ${shell(opened)}${files}${shell('"]\n}')} |\n${[...words, "-d @-"].join(" \\\n  ")}`;
}

function pythonLiteral(json) {
  const words = new Map([["true", "True"], ["false", "False"], ["null", "None"]]);
  // Strings are written again, because Python reads the escapes \/ and \ud83d\ude00 differently.
  const literal = json.replace(/"(?:[^"\\]|\\.)*"|true|false|null/g, (token) => words.get(token) ?? write(attempt(token)[0] ?? token));
  return literal.replace(/\n( *)/g, "\n$1$1");
}

// With httpx, because TypeSafe's SDK drops the answers of a multi, a rank and an act.
export function python(form, base, needsKey) {
  const modules = [form.images.length && "import base64\n", needsKey && "import os\n"].filter(Boolean).join("");
  const files = form.images.map(({ name }) => `base64.b64encode(open(${write(name)}, "rb").read()).decode()`);
  const images = files.length ? `\nrequest["images"] = [${files.join(", ")}]` : "";
  const key = needsKey ? '\n    headers={"Authorization": "Bearer " + os.environ["DECISION_API_KEY"]},' : "";
  return `${modules && `${modules}\n`}import httpx  # pip install httpx

request = ${pythonLiteral(body({ ...form, images: [] }))}${images}
response = httpx.post(
    ${write(`${base}/v1/systemone`)},
    json=request,${key}
    timeout=None,  # A large model on a CPU can take minutes.
)
if response.is_error:
    raise SystemExit(response.text)
for name, answer in response.json()["answers"].items():
    print(name, answer)`;
}
