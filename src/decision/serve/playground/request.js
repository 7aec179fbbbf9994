// From what the form holds to the request's JSON, and to code that sends it.
//
// The JSON is written as text. A JavaScript object would move an option named "2" ahead of the others, which changes
// the prompt, and would round the large numbers in a state.

const text = JSON.stringify;
const indent = (block) => block.replaceAll("\n", "\n  ");
const object = (entries) => `{\n  ${indent(entries.map(([key, json]) => `${text(key)}: ${json}`).join(",\n"))}\n}`;
const lines = (block) => block.split("\n").map((line) => line.trim()).filter(Boolean);

export function isJson(state) {
  try {
    const value = JSON.parse(state);
    return typeof value === "object" && value !== null;
  } catch {
    return false;
  }
}

// "billing: Charges and refunds" is an option and its description. "10:30" is an option.
export function options(criteria) {
  return lines(criteria).map((line) => {
    const [, name, description] = line.match(/^(.+?)\s*:(?:\s+(.*))?$/s) ?? [line, line];
    return [name, description ?? null];
  });
}

function question({ type, instructions, criteria }) {
  const entries = [["type", text(type)]];
  if (instructions.trim()) entries.push(["instructions", text(instructions.trim())]);
  if (type === "score") entries.push(["criteria", `[${lines(criteria).map((line) => text(line)).join(", ")}]`]);
  if (type === "choice" || type === "multi") entries.push(["criteria", object(options(criteria).map(([name, about]) => [name, text(about)]))]);
  return object(entries);
}

const stateJson = ({ state }) => (isJson(state) ? state.trim() : text(state));
const questionsJson = ({ questions }) => object(questions.map((each) => [each.name, question(each)]));

export function body(form) {
  const images = form.images.length ? [["images", text(form.images.map(({ uri }) => uri))]] : [];
  return object([["state", stateJson(form)], ["questions", questionsJson(form)], ...images]);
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
  const words = { true: "True", false: "False", null: "None" };
  // Strings are written again, because Python reads the escapes \/ and \ud83d\ude00 differently.
  const literal = json.replace(/"(?:[^"\\]|\\.)*"|true|false|null/g, (token) => words[token] ?? text(JSON.parse(token)));
  return literal.replace(/\n( *)/g, "\n    $1$1");
}

export function python(form, base, needsKey) {
  const key = needsKey ? 'os.environ["DECISION_API_KEY"]' : '"unused"';
  const modules = [form.images.length && "import base64\n", needsKey && "import os\n"].filter(Boolean).join("");
  const files = form.images.map(({ name }) => `base64.b64encode(open(${text(name)}, "rb").read()).decode()`);
  const images = files.length ? `\n    extra_body={"images": [${files.join(", ")}]},` : "";
  return `${modules && `${modules}\n`}from typesafe_sdk import TypeSafeClient  # pip install typesafe-sdk

client = TypeSafeClient(base_url=${text(base)}, api_key=${key})
response = client.system_one(
    state=${pythonLiteral(stateJson(form))},
    questions=${pythonLiteral(questionsJson(form))},${images}
)
for name, answer in response.answers.items():
    print(name, answer)`;
}
