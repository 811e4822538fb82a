// The work of more.lua, for Node and Bun, with the time-out and the channel that they lack.
const { N, done, run } = require("./harness.js");

const part = (size) => Math.max(1, Math.floor(N / size));
const soon = (value) => new Promise((resolve) => setImmediate(resolve, value));

const timeout = (promise, ms) =>
  new Promise((resolve, reject) => {
    const id = setTimeout(reject, ms);
    promise.then(
      (value) => { clearTimeout(id); resolve(value); },
      (reason) => { clearTimeout(id); reject(reason); },
    );
  });

// For one sender and one receiver. After `close`, a receiver gets undefined.
class Channel {
  values = [];
  constructor(capacity) { this.capacity = capacity; }
  send(value) {
    const { receiver } = this;
    this.receiver = undefined;
    if (receiver) receiver(value);
    else if (this.values.push(value) > this.capacity)
      return new Promise((resolve) => { this.sender = resolve; });
    return Promise.resolve();
  }
  receive() {
    this.sender?.();
    this.sender = undefined;
    if (this.values.length || this.isClosed) return Promise.resolve(this.values.shift());
    return new Promise((resolve) => { this.receiver = resolve; });
  }
  close() {
    this.isClosed = true;
    this.receiver?.();
  }
}

async function share(count, width, handle) {
  let taken = 0, total = 0;
  const work = async () => {
    while (taken < count) {
      const value = await handle(++taken);
      total += value;
    }
  };
  await Promise.all(Array.from({ length: width }, work));
  return total;
}

run({
  async crawler() {
    const fetch = async (page, attempt) => {
      await soon();
      // An Error, since loophost keeps a traceback of whatever is raised.
      if (page % 10 === 0 && attempt === 1) throw new Error("503");
      return { url: `/page/${page}`, size: 1 };
    };
    const visit = async (page) => {
      for (let attempt = 1; attempt <= 3; attempt++) {
        try {
          return (await timeout(fetch(page, attempt), 60000)).size;
        } catch {}
      }
    };
    done(await share(N, 64, visit), N);
  },

  async pipeline() {
    const records = part(4), source = new Channel(16);
    const stage = (input, change) => {
      const output = new Channel(16);
      (async () => {
        for (let record; (record = await input.receive()); ) await output.send(change(record));
        output.close();
      })();
      return output;
    };
    (async () => {
      for (let i = 1; i <= records; i++) {
        if (i % 100 === 0) await soon();
        await source.send(i);
      }
      source.close();
    })();
    const parsed = stage(source, (id) => ({ id, price: 2 }));
    const priced = stage(parsed, (row) => ({ id: row.id, total: row.price * 3 }));
    const totals = stage(priced, (row) => row.total);
    let total = 0;
    for (let value; (value = await totals.receive()); ) total += value;
    done(total, 6 * records);
  },

  async middleware() {
    let open = 0;
    const close = () => { open--; };
    let app = (request) => {
      open++;
      return soon(request)
        .then((row) => (row.id % 20 ? { status: 200, layers: 0 } : Promise.reject({ status: 404 })))
        .catch((refusal) => ({ status: refusal.status, layers: 0 }))
        .finally(close);
    };
    for (let i = 0; i < 4; i++) {
      const inner = app;
      app = async (request) => {
        const reply = await inner(request);
        reply.layers++;
        return reply;
      };
    }
    const layersOf = (reply) => reply.layers;
    const total = await share(part(5), 100, (id) => app({ id }).then(layersOf));
    done(total + open, 4 * part(5));
  },

  async batch_loader() {
    let cache = new Map(), batch;
    const send = () => {
      const sent = batch;
      cache = new Map();
      batch = undefined;
      soon().then(() => { for (const { key, resolve } of sent) resolve({ id: key, count: 1 }); });
    };
    const load = (key) => {
      if (cache.has(key)) return cache.get(key);
      if (!batch) {
        batch = [];
        setImmediate(send);
      }
      const { promise, resolve } = Promise.withResolvers();
      cache.set(key, promise);
      batch.push({ key, resolve });
      return promise;
    };
    const query = async (id) => {
      const user = await load(id), friends = [];
      for (let i = 1; i <= 4; i++) friends.push(load(((user.id * i) % 1000) + 1));
      let count = user.count;
      for (const friend of await Promise.all(friends)) count += friend.count;
      return count;
    };
    done(await share(part(5), 500, query), 5 * part(5));
  },
});
