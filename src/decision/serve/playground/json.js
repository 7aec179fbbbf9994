// JSON that keeps what JSON.parse loses. That would move an option named "2" ahead of the others, which changes the
// prompt, round large numbers, let a key repeat, and in some browsers not say where a fault is.
//
// An object is a Map, and a number is a Digits.

class Digits {
  constructor(text) {
    this.text = text;
  }
}

export class JsonError extends Error {
  constructor(cause, source, index) {
    const before = source.slice(0, index).split("\n");
    super(`Line ${before.length}, column ${[...before.at(-1)].length + 1}: ${cause}.`);
    this.index = index;
  }
}

const WORDS = { true: true, false: false, null: null };
const DEEPEST = 500; // Past the server's limit, and within the browser's stack.

export function parse(source) {
  let at = 0;
  const fail = (cause, index = at) => {
    throw new JsonError(cause, source, index);
  };
  const take = (pattern) => {
    pattern.lastIndex = at;
    const found = pattern.exec(source)?.[0] ?? "";
    at += found.length;
    return found;
  };
  const next = () => (take(/[ \t\n\r]*/y), source[at]);
  const expected = (what) => fail(at < source.length ? `expected ${what}` : `the text ends before ${what}`);

  function string() {
    const start = at++;
    while (take(/[^"\\\x00-\x1f]+|\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})/y));
    if (source[at] === "\\") fail("a backslash must be written twice");
    if (source[at] === "\t") fail("a tab must be written as \\t");
    if (source[at++] !== '"') fail("this quote is not closed on its line", start);
    return JSON.parse(source.slice(start, at));
  }

  function members(close, read) {
    at += 1;
    while (next() !== close) {
      read();
      if (next() === close) break;
      if (source[at] !== ",") expected(`a comma or ${close}`);
      const comma = at++;
      if (next() === close) fail(`no comma may stand before ${close}`, comma);
    }
    at += 1;
  }

  function value(depth) {
    if (depth > DEEPEST) fail("this is nested too deeply");
    if (next() === '"') return string();
    if (source[at] === "[") {
      const items = [];
      members("]", () => items.push(value(depth + 1)));
      return items;
    }
    if (source[at] === "{") {
      const entries = new Map();
      members("}", () => {
        if (source[at] !== '"') expected("a name in double quotes");
        const [start, key] = [at, string()];
        if (entries.has(key)) fail(`the name “${key}” is used twice`, start);
        if (next() !== ":") expected("a colon");
        at += 1;
        entries.set(key, value(depth + 1));
      });
      return entries;
    }
    const word = take(/true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?/y);
    if (!word) expected("a value, such as text in double quotes");
    return word in WORDS ? WORDS[word] : new Digits(word);
  }

  const whole = value(0);
  if (next() !== undefined) fail("more text follows the end");
  return whole;
}

// [the value, null], or [undefined, the JsonError].
export function attempt(source) {
  try {
    return [parse(source), null];
  } catch (error) {
    if (error instanceof JsonError) return [undefined, error];
    throw error;
  }
}

// `members` is a list of [key, JSON text].
export function objectOf(members) {
  const lines = members.map(([key, json]) => `${JSON.stringify(key)}: ${json}`).join(",\n");
  return members.length ? `{\n  ${lines.replaceAll("\n", "\n  ")}\n}` : "{}";
}

export function write(value) {
  if (value instanceof Map) return objectOf([...value].map(([key, item]) => [key, write(item)]));
  if (Array.isArray(value)) return `[${value.map(write).join(", ")}]`;
  return value instanceof Digits ? value.text : JSON.stringify(value);
}
