// The workloads of workloads.lua, for Node and Bun.
const [name, url, count, lanes] = process.argv.slice(2);

const workloads = {
  async small(count) {
    for (let i = 0; i < count; i++) {
      if ((await (await fetch(url)).text()).length !== 17) throw new Error("wrong body");
    }
  },
  async large(count) {
    let size = 0;
    for await (const chunk of (await fetch(url + count)).body) size += chunk.length;
    if (size !== count * 2 ** 20) throw new Error("wrong size");
  },
};

const run = (count) =>
  Promise.all(Array.from({ length: lanes }, () => workloads[name](Math.floor(count / lanes))));

run(count / 5).then(async () => {
  const before = process.cpuUsage();
  await run(count);
  const { user, system } = process.cpuUsage(before);
  console.log(String((user + system) / 1e6));
  process.exit();
});
