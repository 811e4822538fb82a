// Makes some requests of the server at this URL with Node's two clients, and prints what came back.
const http = require("http");
const url = process.argv[2];
const agent = new http.Agent({ keepAlive: true });

function ask(path, options, ...chunks) {
  return new Promise((resolve) => {
    const request = http.request(url + path, { agent, ...options }, async (response) => {
      resolve(await response.toArray().then((parts) => parts.join(""), (error) => error.code));
    });
    const send = () => (chunks.forEach((chunk) => request.write(chunk)), request.end());
    options.headers?.expect ? request.on("continue", send) : send();
  });
}

(async () => {
  console.log(String((await ask("/port", {})) === (await ask("/port", {}))));
  console.log(await ask("/a", { method: "PUT", headers: { expect: "100-continue" } }, "one, ", "two"));
  const big = "0123456789".repeat(300000);
  console.log(String((await ask("/echo", { method: "POST" }, big)) === big));
  console.log(await ask("/broken", {}));
  console.log(await (await fetch(url + "/b", { method: "POST", body: "é" })).text());
  console.log(await (await fetch(url + "/broken")).text().catch((error) => error.name));
  agent.destroy();
})();
