// The work of programs.lua, for Node and Bun.
const { N, done, run } = require("./harness.js");

const rounds = (size) => Math.max(1, Math.floor(N / size));
const soon = (value) => new Promise((resolve) => setImmediate(resolve, value));

async function serve(count, width, handle) {
  let total = 0;
  for (let round = 0; round < count; round++) {
    const list = [];
    for (let i = 1; i <= width; i++) list.push(handle(i));
    for (const value of await Promise.all(list)) total += value;
  }
  return total;
}

run({
  async transactions() {
    const handle = async (id) => {
      try {
        let sum = 0;
        for (let step = 1; step <= 7; step++) sum += (await soon({ id, step })).step;
        return sum;
      } catch {
        return 0;
      }
    };
    done(await serve(rounds(7000), 1000, handle), 28000 * rounds(7000));
  },

  async fan_out() {
    const handle = async () => {
      const list = [];
      for (let i = 1; i <= 25; i++) list.push(soon(i));
      return (await Promise.all(list)).length;
    };
    done(await serve(rounds(5000), 200, handle), 5000 * rounds(5000));
  },

  async tree() {
    const walk = async (depth) => {
      if (depth === 0) return 1;
      const both = await Promise.all([walk(depth - 1), walk(depth - 1)]);
      return both[0] + both[1] + 1;
    };
    let total = 0;
    for (let i = rounds(1000); i > 0; i--) total += await walk(9);
    done(total, 1023 * rounds(1000));
  },

  async ping_pong() {
    let ping = Promise.withResolvers(), pong = Promise.withResolvers();
    (async () => {
      for (let i = 0; i < N / 2; i++) {
        const value = await ping.promise;
        ping = Promise.withResolvers();
        pong.resolve(value + 1);
      }
    })();
    let value = 0;
    for (let i = 0; i < N / 2; i++) {
      ping.resolve(value + 1);
      value = await pong.promise;
      pong = Promise.withResolvers();
    }
    done(value, N);
  },
});
