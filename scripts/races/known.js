// The programs of known/, for fast-check's scheduler. Each takes `anytime` and whether it is mended.
"use strict";

function assert(holds, message) {
  if (!holds) throw new Error(message);
}

async function steps(anytime, count) {
  for (let i = 0; i < count; i++) await anytime();
}

// As loophost.semaphore: `acquire` gives the function that releases.
function semaphore(count) {
  const waiters = [];
  const release = () => (waiters.length ? waiters.shift()(release) : count++);
  return {
    acquire: () =>
      count > 0 ? (count--, Promise.resolve(release)) : new Promise((wake) => waiters.push(wake)),
  };
}

exports.barging = async (anytime, isMended) => {
  let slots = semaphore(2);
  let running = 0;
  if (!isMended) {
    let taken = 0;
    const waiters = [];
    const release = () => {
      taken--;
      if (waiters.length) anytime().then(waiters.shift());
    };
    slots = {
      async acquire() {
        if (taken === 2) await new Promise((wake) => waiters.push(wake));
        taken++;
        return release;
      },
    };
  }
  const download = async (count) => {
    await steps(anytime, count);
    const release = await slots.acquire();
    assert(++running <= 2, "three ran at once");
    await anytime();
    running--;
    release();
  };
  await Promise.all([download(0), download(0), download(0), download(4), download(5)]);
};

exports.cancel_in_hand_over = async (anytime, isMended) => {
  const jobs = [];
  let takers = [];
  let done = 0;
  const send = (job) => (takers.length ? takers.shift()(job) : jobs.push(job));
  const receive = () =>
    jobs.length ? Promise.resolve(jobs.shift()) : new Promise((take) => takers.push(take));
  const work = async (scope) => {
    await receive();
    if (!scope.isCancelled) done++;
  };
  const first = {};
  work(first);
  const job = anytime("job").then(send);
  const restart = anytime().then(() => {
    first.isCancelled = true;
    if (isMended) takers = [];
    work({});
  });
  await Promise.all([job, restart]);
  await anytime();
  assert(done === 1, "the job was lost");
};

exports.check_then_act = async (anytime, isMended) => {
  let free = 2;
  let sold = 0;
  const book = async (pages) => {
    await steps(anytime, pages);
    if (free === 0) return;
    if (isMended) free--;
    await anytime("paid");
    if (!isMended) free--;
    sold++;
  };
  await Promise.all([book(0), book(1), book(3)]);
  assert(sold === 2, "a seat was sold twice");
};

exports.double_start = async (anytime, isMended) => {
  let connection, connecting;
  let made = 0;
  const connect = () => (made++, anytime({}));
  const use = async (count) => {
    await steps(anytime, count);
    if (!connection) {
      connecting = (isMended && connecting) || connect();
      connection = await connecting;
    }
  };
  await Promise.all([use(1), use(3)]);
  assert(made === 1, "it connected twice");
};

// fast-check has no clock, so the time-out is one more thing that may come at any time.
exports.late_success = async (anytime, isMended) => {
  const seen = new Set();
  const tries = [];
  let charged = 0;
  const charge = async (id) => {
    await anytime();
    if (!(isMended && seen.has(id))) charged++;
    seen.add(id);
    return true;
  };
  for (let i = 0; i < 3; i++) {
    tries.push(charge("order 7"));
    if (await Promise.race([tries[i], anytime(false)])) break;
  }
  await Promise.all(tries);
  assert(charged === 1, "it was charged twice");
};

exports.lock_order = async (anytime, isMended) => {
  const locks = [semaphore(1), semaphore(1)];
  const transfer = async (from, to, count) => {
    await steps(anytime, count);
    if (isMended && from > to) [from, to] = [to, from];
    const releaseFirst = await locks[from].acquire();
    await anytime();
    const releaseSecond = await locks[to].acquire();
    await anytime();
    releaseSecond();
    releaseFirst();
  };
  await Promise.all([transfer(0, 1, 1), transfer(1, 0, 3)]);
};

exports.lost_update = async (anytime, isMended) => {
  const lock = semaphore(1);
  let balance = 100;
  const deposit = async (amount) => {
    const release = isMended && (await lock.acquire());
    const read = await anytime(balance);
    await anytime();
    balance = read + amount;
    if (release) release();
  };
  await Promise.all([deposit(10), steps(anytime, 3).then(() => deposit(20))]);
  assert(balance === 130, "a deposit was lost");
};

exports.missed_event = async (anytime, isMended) => {
  const listeners = [];
  const wait = () => new Promise((wake) => listeners.push(wake));
  let isReady = false;
  const load = async () => {
    await steps(anytime, 3);
    isReady = true;
    listeners.forEach((wake) => wake());
  };
  const join = async () => {
    await anytime();
    if (isReady) return;
    const ready = isMended && wait();
    await anytime("showing a spinner");
    await (ready || wait());
  };
  await Promise.all([load(), join()]);
};

exports.second_refresh = async (anytime, isMended) => {
  let valid = 1;
  let token = 1;
  let renewal;
  const renew = async () => {
    await anytime();
    token = ++valid;
    renewal = undefined;
  };
  const request = async (number) => {
    let used = token;
    await anytime();
    if (number !== 12 && number !== 37) return;
    if (!isMended || used === token) await (renewal ??= renew());
    used = token;
    await anytime();
    assert(used === valid, "a retry was refused");
  };
  await Promise.all(Array.from({ length: 50 }, (_, i) => request(i + 1)));
};

exports.stale_cache = async (anytime, isMended) => {
  let stored = "old";
  let version = 0;
  let cached;
  const get = async () => {
    if (cached) return cached;
    const asked = version;
    const value = await anytime(stored);
    if (!isMended || asked === version) cached = value;
    return value;
  };
  const update = async () => {
    await anytime();
    stored = "new";
    await anytime();
    cached = undefined;
    version++;
  };
  await Promise.all([get(), update()]);
  assert((await get()) === "new", "the cache is stale");
};

exports.stale_reply = async (anytime, isMended) => {
  let shown, latest;
  const search = async (query) => {
    latest = query;
    const answer = await anytime("results for " + query);
    if (!isMended || query === latest) shown = answer;
  };
  await Promise.all([search("l"), search("lu"), search("lua")]);
  assert(shown === "results for lua", "an old answer is shown");
};

exports.use_after_close = async (anytime, isMended) => {
  let isOpen = true;
  let wroteLate = false;
  const job = async () => {
    await anytime();
    await anytime();
    wroteLate ||= !isOpen;
  };
  const jobs = [job(), job(), job(), job()];
  await (isMended ? Promise.all(jobs) : jobs[3]);
  isOpen = false;
  await Promise.all(jobs);
  assert(!wroteLate, "it wrote to a closed log");
};
