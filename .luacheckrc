std = "lua54+loophost"
max_line_length = 100
exclude_files = { "build" }

stds.loophost = {
  read_globals = {
    "setTimeout", "setInterval", "setImmediate", "clearTimeout", "clearInterval", "clearImmediate",
    "nextTick", "queueMicrotask", "requestAnimationFrame", "cancelAnimationFrame",
    "Promise", "async", "await",
  },
}

-- LuaUnit finds its suites among the globals, and passes `self` to every test.
files["spec"] = { ignore = { "11[123]/Test.*", "212/self" } }
files["spec/run.lua"] = { globals = { "arg" } }

-- Definitions declare the globals, and their functions have no bodies.
files["lua/types"] = { ignore = { "1", "21", "24" } }

-- An example's expected output stands on one comment line.
files["scripts/examples"] = { max_comment_line_length = false }
