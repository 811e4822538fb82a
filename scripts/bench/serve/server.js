// The server of server.lua, for Node and Bun.
const TEXT = { "content-type": "text/plain; charset=utf-8" };
const JSON_TYPE = { "content-type": "application/json" };
const greeting = (url) => `{"hello":"${new URLSearchParams(url.slice(url.indexOf("?"))).get("name")}"}`;

if (globalThis.Bun) {
  const fetch = (request) => {
    if (request.url.includes("/greet")) return new Response(greeting(request.url), { headers: JSON_TYPE });
    if (request.method !== "POST") return new Response("hello, world");
    return request.text().then((text) => new Response(`${text.length} bytes`));
  };
  console.log(String(Bun.serve({ hostname: "127.0.0.1", port: 0, fetch }).port));
} else {
  const server = require("http").createServer((request, response) => {
    const answer = (headers, body) => response.setHeader("content-type", headers["content-type"]).end(body);
    if (request.url.startsWith("/greet")) return answer(JSON_TYPE, greeting(request.url));
    if (request.method !== "POST") return answer(TEXT, "hello, world");
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => answer(TEXT, `${Buffer.concat(chunks).length} bytes`));
  });
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

process.stdin.on("data", () => {
  const { user, system } = process.cpuUsage();
  console.log(String((user + system) / 1e6));
});
