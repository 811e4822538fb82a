-- What a random program is made of. Each kind of node has forms, and each form has a Lua text and,
-- where it differs, a JavaScript text. "$kind" is a hole for a node of that kind; a digit after it
-- tells two holes of one kind apart. A kind's first form is its simplest, and ends the recursion.

---@class conformance.Form
---@field [1] string the Lua text
---@field [2] string? the JavaScript text
---@field feature string? each program uses a random choice of the features
---@field without string? a feature that rules it out
---@field weight integer? default 1
---@field holes table? filled in by program.lua

local grammar = {}

local NODES = { node = true, node10 = true }
local MODERN = { node = true, browser = true }
local ALL = { node = true, node10 = true, browser = true }
local OURS = { ours = true } -- these have no JavaScript text

--- Each feature, with the profiles whose runtime has it. The order is part of what a seed means.
grammar.features = {
  { "timers", ALL },
  { "intervals", ALL },
  { "immediates", ALL },
  { "jobs", ALL },
  { "promises", ALL },
  { "thenables", ALL },
  { "combinators", ALL },
  { "async", ALL },
  { "rejections", ALL },
  { "modern", MODERN },
  { "fractions", MODERN },
  { "events", ALL },
  { "observers", { browser = true } },
  { "block", NODES },
  { "refresh", NODES },
  { "unref", NODES },
  { "raises", ALL },
  { "stalls", { browser = true } },
  { "files", NODES },
  { "frames", { browser = true } },
  { "scopes", OURS },
  { "channels", OURS },
}

--- A frame races with every other task, so a program that has frames has none of these.
grammar.rivalsOfFrames = { "timers", "intervals", "immediates", "rejections" }

--- The recorded programs lack these features, whose order holds only under frozen_clock.c.
grammar.unrecorded = { files = true }

--- The kinds that are a list of nodes of another kind.
grammar.lists = {
  main = { of = "statement", min = 4, max = 12, separator = "\n" },
  body = { of = "statement", min = 0, max = 3, separator = "\n" },
  steps = { of = "step", min = 1, max = 4, separator = "\n" },
  values = { of = "value", min = 0, max = 3, separator = ", " },
  promises = { of = "promise", min = 1, max = 4, separator = ", " },
}

---@type table<string, conformance.Form[]>
local forms = {}
grammar.forms = forms

forms.program = { { "$watch\n$guard\n$main" } }

-- `once` guards whatever could set itself off again, so that every program ends.
forms.watch = {
  { "" },
  {
    'on("unhandledRejection", $reporter)\non("rejectionHandled", $retractor)',
    feature = "rejections",
    weight = 9,
  },
}
forms.guard = { { "" }, { 'on("uncaughtException", $reporter)', feature = "raises", weight = 9 } }
forms.reporter = {
  {
    "function(v)\nlog($label, v)\nif once($label) then\n$body\nend\nend",
    "(v) => {\nlog($label, v)\nif (once($label)) {\n$body\n}\n}",
  },
}
-- Node 10 forgets the checkpoint after "rejectionHandled", so there the handler only logs.
forms.retractor = {
  { "function()\nlog($label)\nend", "() => {\nlog($label)\n}" },
  {
    "function()\nlog($label)\nif once($label) then\n$body\nend\nend",
    "() => {\nlog($label)\nif (once($label)) {\n$body\n}\n}",
    feature = "modern",
    weight = 9,
  },
}

forms.slot = { { "1" }, { "2" } }
forms.type = { { '"a"', weight = 3 }, { '"b"' } }
forms.times = { { "2", weight = 3 }, { "3", weight = 2 }, { "9" } }
forms.duration = { { "1" }, { "4" }, { "12" }, { "45" } }
forms.stall = { { "10" }, { "20" }, { "50" } } -- a page can only block in steps of 10 ms
forms.delay = {
  { "0", weight = 4 },
  { "1" },
  { "3" },
  { "10", weight = 4 },
  { "17", weight = 2 },
  { "40" },
  { "-5" },
  { "0.5", feature = "fractions" },
  { "10.7", feature = "fractions" },
}

forms.callback = {
  { "function()\nlog($label)\n$body\n$ending\nend", "() => {\nlog($label)\n$body\n$ending\n}" },
}
forms.ending = { { "", weight = 4 }, { "error($label)", "throw $label", feature = "raises" } }

forms.statement = {
  { "log($label)" },
  { "setTimeout($callback, $delay)", feature = "timers", weight = 3 },
  { "timers[$slot] = setTimeout($callback, $delay)", without = "frames", weight = 3 },
  { "clearTimeout(timers[$slot])", feature = "timers", weight = 2 },
  {
    "do\nlocal left = $times\nlocal function again()\nlog($label)\nleft = left - 1\n"
      .. "if left > 0 then setTimeout(again, $delay) return end\n$body\nend\nagain()\nend",
    "{\nlet left = $times\nconst again = () => {\nlog($label)\nleft = left - 1\n"
      .. "if (left > 0) return setTimeout(again, $delay)\n$body\n}\nagain()\n}",
    feature = "timers",
  },
  {
    "do\nlocal left, id = $times, nil\nid = setInterval(function()\nlog($label)\nleft = left - 1\n"
      .. "if left == 0 then clearInterval(id) end\n$body\n$ending\nend, $delay)\n"
      .. "timers[$slot] = id\nend",
    "{\nlet left = $times\nconst id = setInterval(() => {\nlog($label)\nleft = left - 1\n"
      .. "if (left === 0) clearInterval(id)\n$body\n$ending\n}, $delay)\ntimers[$slot] = id\n}",
    feature = "intervals",
    weight = 2,
  },
  { "clearInterval(timers[$slot])", feature = "intervals" },
  { "immediates[$slot] = setImmediate($callback)", feature = "immediates", weight = 4 },
  { "clearImmediate(immediates[$slot])", feature = "immediates" },
  { "nextTick($callback)", feature = "jobs", weight = 2 },
  { "queueMicrotask($callback)", feature = "jobs", weight = 2 },
  { "block($duration)", feature = "block", weight = 3 },
  { "block($stall)", feature = "stalls", weight = 3 },
  { "frames[$slot] = requestAnimationFrame($callback)", feature = "frames", weight = 5 },
  { "cancelAnimationFrame(frames[$slot])", feature = "frames" },
  { "$file:finally($callback)", "$file.finally($callback)", feature = "files", weight = 3 },
  {
    "if once($label) then refresh(timers[$slot]) end",
    "if (once($label)) refresh(timers[$slot])",
    feature = "refresh",
    weight = 3,
  },
  { "unref(timers[$slot])", feature = "unref", weight = 2 },
  { "ref(timers[$slot])", feature = "unref" },
  { "kept[$slot] = $promise", feature = "promises", weight = 3 },
  { "$promise:andThen($handler)", "$promise.then($handler)", feature = "promises", weight = 3 },
  { "resolvers[$slot]($value)", feature = "promises" },
  { "kept[$slot] = Promise.reject($label)", feature = "rejections", weight = 2 },
  {
    "kept[$slot]:catch($handler)",
    "kept[$slot].catch($handler)",
    feature = "rejections",
    weight = 2,
  },
  { "async($coroutine)()", "void ($coroutine)()", feature = "async", weight = 3 },
  {
    "kept[$slot], resolvers[$slot] = Promise.withResolvers()",
    "void ({ promise: kept[$slot], resolve: resolvers[$slot] } = Promise.withResolvers())",
    feature = "modern",
  },
  {
    "listeners[$slot] = $callback\ntarget:addEventListener($type, listeners[$slot])",
    "listeners[$slot] = $callback\ntarget.addEventListener($type, listeners[$slot])",
    feature = "events",
    weight = 3,
  },
  {
    "target:addEventListener($type, listeners[$slot])",
    "target.addEventListener($type, listeners[$slot])",
    feature = "events",
  },
  {
    "target:addEventListener($type, listeners[$slot], { once = true })",
    "target.addEventListener($type, listeners[$slot], { once: true })",
    feature = "events",
  },
  {
    "target:removeEventListener($type, listeners[$slot])",
    "target.removeEventListener($type, listeners[$slot])",
    feature = "events",
  },
  {
    "if once($label) then target:dispatchEvent($type) end",
    "if (once($label)) target.dispatch($type)",
    feature = "events",
    weight = 3,
  },
  {
    "observed[$slot], disconnect[$slot] = loophost.observe({}, function(changes)\n"
      .. "for _, change in ipairs(changes) do log($label .. change.key, change.old) end\n"
      .. "$body\n$ending\nend)",
    "void ([observed[$slot], disconnect[$slot]] = observe((changes) => {\n"
      .. "for (const change of changes) log($label + change.key, change.old)\n$body\n$ending\n}))",
    feature = "observers",
    weight = 2,
  },
  {
    "if once($label) then observed[$slot][$type] = $label end",
    "if (once($label)) observed[$slot][$type] = $label",
    feature = "observers",
    weight = 5,
  },
  { "disconnect[$slot]()", feature = "observers" },
  { "inScope($slot, function()\n$statement\n$body\nend)", feature = "scopes", weight = 6 },
  { "scopes[$slot]:pause()", feature = "scopes" },
  { "scopes[$slot]:resume()", feature = "scopes", weight = 2 },
  { "scopes[$slot]:cancel()", feature = "scopes" },
  { "channel:send($label)", feature = "channels", weight = 3 },
}

forms.file = {
  { 'file("stat", "present")' },
  { 'file("readFile", "present")', weight = 2 },
  { 'file("readFile", "missing")' },
  { 'file("writeFile", "written" .. $label, "x")', 'file("writeFile", "written" + $label, "x")' },
  { 'file("appendFile", "written" .. $label, "x")', 'file("appendFile", "written" + $label, "x")' },
}

forms.value = {
  { "$label", weight = 3 },
  { "nil", "undefined" },
  { "$promise", weight = 3 },
  {
    "{ andThen = function(_, ok, no)\nlog($label)\n$settle\nend }",
    "{ then(ok, no) {\nlog($label)\n$settle\n} }",
    feature = "thenables",
    weight = 2,
  },
}

forms.promise = {
  { "Promise.resolve($value)", weight = 3 },
  { "Promise.reject($label)" },
  { "kept[$slot]" },
  {
    "Promise.new(function(ok, no)\n$body\n$settle\nend)",
    "new Promise((ok, no) => {\n$body\n$settle\n})",
    weight = 2,
  },
  { "$promise:andThen($handler)", "$promise.then($handler)", weight = 3 },
  { "$promise:andThen($handler1, $handler2)", "$promise.then($handler1, $handler2)" },
  { "$promise:andThen(nil, nil)", "$promise.then(undefined, undefined)" },
  { "$promise:catch($handler)", "$promise.catch($handler)", weight = 2 },
  { "$promise:finally($handler)", "$promise.finally($handler)", weight = 2 },
  { "Promise.all(table.pack($values))", "Promise.all([$values])", feature = "combinators" },
  { "Promise.all({ $promises })", "Promise.all([$promises])", feature = "combinators" },
  { "Promise.race(table.pack($values))", "Promise.race([$values])", feature = "combinators" },
  { "Promise.any(table.pack($values))", "Promise.any([$values])", feature = "modern" },
  {
    "Promise.allSettled(table.pack($values))",
    "Promise.allSettled([$values])",
    feature = "modern",
  },
  { "Promise.try($handler, $label)", feature = "modern" },
  { "async($coroutine)()", "Promise.resolve(($coroutine)())", feature = "async", weight = 2 },
  { "inScope($slot, function() return $promise end)", feature = "scopes", weight = 2 },
  { "loophost.group($coroutine)", feature = "scopes" },
  { "$promise:timeout($delay)", feature = "scopes" },
  { "channel:receive()", feature = "channels", weight = 3 },
}

-- What an executor or a thenable does with `ok` and `no`.
forms.settle = {
  { "ok($value)", weight = 5 },
  { "no($label)", weight = 2 },
  { "ok($value)\nok($label1)\nno($label2)" },
  { "ok($value)\nerror($label)", "ok($value)\nthrow $label" },
  { "error($label)", "throw $label" },
  { "" },
  { "setTimeout($later, $delay)", feature = "timers", weight = 2 },
  { "setImmediate($later)", feature = "immediates" },
  { "nextTick($later)", feature = "jobs" },
  { "queueMicrotask($later)", feature = "jobs" },
}
forms.later = {
  { "function()\nlog($label)\nok($value)\nend", "() => {\nlog($label)\nok($value)\n}", weight = 3 },
  { "function()\nno($label)\nend", "() => {\nno($label)\n}" },
}

forms.handler = {
  {
    "function(v)\nlog($label, v)\n$body\n$result\nend",
    "(v) => {\nlog($label, v)\n$body\n$result\n}",
  },
}
forms.result = {
  { "" },
  { "return $value", weight = 3 },
  { "error($label)", "throw $label" },
}

forms.coroutine = { { "function()\n$steps\n$result\nend", "async () => {\n$steps\n$result\n}" } }
forms.step = {
  { "$statement", weight = 2 },
  { "log($label, (await($value)))", "log($label, await $value)", weight = 3 },
  {
    "for _ = 1, $times do log($label, (await(kept[$slot]))) end",
    "for (let i = 0; i < $times; i++) log($label, await kept[$slot])",
  },
  {
    "for i = 1, $times do log($label, (await(i))) end",
    "for (let i = 1; i <= $times; i++) log($label, await i)",
  },
  { "local _ <close> = loophost.defer($coroutine)", feature = "scopes" },
  {
    "log($label, (select(2, pcall(await, $value))))",
    "try { log($label, await $value) } catch (reason) { log($label, reason) }",
  },
}

return grammar
