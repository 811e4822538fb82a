// Says how Node's http reads each line of a file, which is one connection's input in hexadecimal:
// a line of the requests that it took whole, in hexadecimal, with spaces between.
const { Duplex } = require("stream");
const http = require("http");

function read(input) {
  const requests = [];
  const server = http.createServer((request, response) => {
    const fields = new Map();
    for (let i = 0; i < request.rawHeaders.length; i += 2) {
      const name = request.rawHeaders[i].toLowerCase();
      const before = fields.has(name) ? fields.get(name) + (name === "cookie" ? "; " : ", ") : "";
      fields.set(name, before + request.rawHeaders[i + 1]);
    }
    if (/^http/i.test(request.url)) fields.delete("host"); // the URL overrules it
    const lines = [...fields].map(([name, value]) => `${name}: ${value}\n`).sort();
    const place = requests.push("") - 1;
    const parts = [Buffer.from(`${request.method} ${request.url}\n${lines.join("")}\n`, "latin1")];
    request.on("data", (chunk) => parts.push(chunk));
    request.on("end", () => {
      requests[place] = Buffer.concat(parts).toString("hex");
      response.end();
    });
  });
  server.on("clientError", () => {}); // or it would drop the requests before the bad one
  const socket = new Duplex({ read() {}, write: (chunk, encoding, done) => done() });
  server.emit("connection", socket);
  socket.push(input);
  return new Promise((done) => setImmediate(() => done(requests.join(" "))));
}

(async () => {
  const results = [];
  for (const line of require("fs").readFileSync(process.argv[2], "latin1").split("\n")) {
    results.push(await read(Buffer.from(line, "hex")));
  }
  console.log([http.METHODS.join(" "), ...results].join("\n"));
})();
