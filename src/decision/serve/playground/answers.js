// An answer as a card.

import { $, clone, element } from "./dom.js";

const BARS_SHOWN = 8;
const NONE = "None of the above";

const percent = (p) => (p > 0 && p < 0.001 ? "<0.1%" : p > 0.999 && p < 1 ? ">99.9%" : `${(100 * p).toFixed(1)}%`);
const levelName = (level) => (typeof level === "string" ? level : JSON.stringify(level));
const falling = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);

// The wire's `score` counts levels from 0, which reads wrongly beside levels that have numbers of their own.
function average(rows, score) {
  const numbers = rows.map(([name]) => Number(name.match(/^[-+]?\d+(\.\d+)?(?=$|\s*[:=)(]|\.\s|\s[-–—]\s|\s+stars?$)/)?.[0]));
  if (!numbers.some(Number.isNaN)) return `average ${rows.reduce((sum, [, p], level) => sum + p * numbers[level], 0).toFixed(2)}`;
  const named = (level) => `“${rows[level][0]}”`;
  if (Math.abs(score - Math.round(score)) <= 0.25) return `on average near ${named(Math.round(score))}`;
  return `on average between ${named(Math.floor(score))} and ${named(Math.ceil(score))}`;
}

// By type: `rows` of [name, probability] in the order to show, the names that are `chosen`, and any `verdict` and `notes`.
const VIEWS = {
  noul: ({ noul }) => ({ rows: [["yes", noul], ["no", 1 - noul]], chosen: [noul >= 0.5 ? "yes" : "no"] }),
  choice: ({ probabilities, choice, none_probability: none }) => ({
    rows: falling(probabilities),
    chosen: choice === null ? [] : [choice],
    verdict: choice ?? NONE,
    notes: none === undefined ? [] : [`${NONE.toLowerCase()} ${percent(none)}`],
  }),
  score: ({ probabilities, legend, score }) => {
    const rows = Object.entries(probabilities).map(([level, p]) => [levelName(legend[level]), p]);
    return { rows, chosen: [levelName(legend[falling(probabilities)[0][0]])], notes: [average(rows, score)], whole: true };
  },
  multi: ({ probabilities, selected, set_confidence: p }) => ({
    rows: falling(probabilities),
    chosen: selected,
    verdict: selected.join("; ") || "no tags",
    notes: [`whole set ${percent(p)}`],
  }),
  act: ({ probabilities, answer, action, expected_costs: costs }) => ({
    rows: falling(probabilities),
    chosen: [answer],
    verdict: action,
    notes: [`expected cost ${Number(costs[action].toPrecision(3))}`],
  }),
  rank: ({ ranking }) => ({ rows: ranking.map(({ key, score }) => [key, score]), chosen: [ranking[0].key] }),
};

function bar([name, p], isChosen) {
  const row = clone("#bar");
  row.classList.toggle("top", isChosen);
  $(".option", row).append(...name.split(/(?<=[_./])/).flatMap((part) => [part, document.createElement("wbr")]));
  $(".fill", row).style.width = `${100 * p}%`;
  $(".percent", row).textContent = percent(p);
  return row;
}

export function answerCard(name, answer) {
  const card = clone("#answer");
  const { rows, chosen, verdict = chosen[0], notes = [], whole = false } = VIEWS[answer.type](answer);
  if ("confidence" in answer) notes.push(`confidence ${answer.confidence.toFixed(2)}`);
  if ("answer_set" in answer) notes.push(`${percent(answer.coverage)} set: ${answer.answer_set.map((key) => levelName(answer.legend?.[key] ?? key)).join(", ")}`);
  if ("model" in answer) notes.push(`by ${answer.model}`);
  $(".name", card).textContent = name;
  $(".verdict", card).textContent = verdict;
  $(".hint", card).textContent = notes.join(" · ");

  const folds = !whole && rows.length > BARS_SHOWN + 2;
  const folded = rows.filter(([each], place) => folds && place >= BARS_SHOWN && !chosen.includes(each));
  for (const row of rows) $(folded.includes(row) ? "details .bars" : ".bars", card).append(bar(row, chosen.includes(row[0])));
  $("details", card).hidden = !folded.length;
  $("summary", card).textContent = `${folded.length} more, none above ${percent(Math.max(0, ...folded.map(([, p]) => p)))}`;

  if ("automate" in answer) {
    const line = answer.automate ? "May be automated" : `Needs review: ${answer.reason}`;
    card.append(element("p", answer.automate ? "automate certified" : "automate", line));
  }
  return card;
}
