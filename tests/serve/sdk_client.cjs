// Uses the server at the given URL through TypeSafe's JavaScript SDK, and prints what it saw for test_sdks.py.
const { TypeSafeClient, choice, noul, score } = require("@typesafe-ai/sdk");

async function main(baseURL, apiKey) {
  let encoding;
  const noteEncoding = (url, init) => {
    encoding = new Headers(init.headers).get("content-encoding");
    return fetch(url, init);
  };
  const settings = { baseURL, apiKey, defaultModel: "jev-latest", timeout: 120_000, fetch: noteEncoding };
  const client = new TypeSafeClient(settings);
  const questions = {
    team: choice("Which team?", { billing: null, sales: "Quotes" }),
    urgent: noul("Is it urgent?"),
    severity: score("How bad?", ["low", "high"]),
  };
  const { data, requestId } = await client.systemOne({ state: { ticket: "sales, yes" }, questions }).withResponse();
  const long = await client.systemOne({ state: `${"word ".repeat(500)}sales`, questions });
  const longEncoding = encoding;
  const refused = [
    new TypeSafeClient({ ...settings, apiKey: "wrong" }).systemOne({ state: "", questions }),
    client.systemOne({ state: "", questions, model: "another" }),
    client.systemOne({ state: "", questions: { q: score("How bad?", Array(11).fill("level")) } }),
  ];
  const errors = await Promise.all(refused.map((each) => each.catch((error) => error.constructor.name)));
  return {
    answers: data.answers,
    requestId,
    longAnswer: long.answers.team.choice,
    longEncoding,
    nodeHasZstd: "zstdCompress" in require("node:zlib"),
    models: (await client.models.list()).map((model) => model.name),
    errors,
  };
}

main(...process.argv.slice(2)).then((seen) => console.log(JSON.stringify(seen)));
