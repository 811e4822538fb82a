// Serves the benchmark of fetch on loopback, and prints its port.
const chunk = Buffer.alloc(1 << 20, "x");
const server = require("http").createServer(async (request, response) => {
  const megabytes = Number(request.url.slice(1));
  if (!megabytes) return response.setHeader("content-type", "application/json").end('{"hello":"world"}');
  response.setHeader("content-length", megabytes * chunk.length);
  for (let i = 0; i < megabytes; i++) await new Promise((done) => response.write(chunk, done));
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
