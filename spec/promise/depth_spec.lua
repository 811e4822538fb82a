-- None of these may use C stack in proportion to its length. They run as scripts, as the kit takes
-- a million jobs for a scenario that never ends.
local lu = require("luaunit")
local shell = require("spec.support.shell")

TestDepth = {}

for name, source in pairs({
  LongChain = [[
    local promise, resolve = Promise.withResolvers()
    local function increment(n) return n + 1 end
    for _ = 1, N do promise = promise:andThen(increment) end
    resolve(0)
    print(await(promise) == N)]],
  DeepAdoption = [[
    local function count(n)
      if n == N then return Promise.reject(n) end
      return Promise.resolve(n + 1):andThen(count)
    end
    print(select(2, pcall(await, count(0))) == N)]],
  AwaitLoop = [[
    local n = 0
    for _ = 1, N do n = await(n + 1) end
    print(n == N)]],
  NestedThenables = [[
    local thenable = { n = 0 }
    function thenable:andThen(resolve)
      self.n = self.n + 1
      resolve(self.n < N and self or self.n)
    end
    print(await(thenable) == N)]],
  RecursionThatAwaitsFirst = [[
    local depth
    depth = async(function(n)
      await(nil)
      return n == 0 and 0 or await(depth(n - 1)) + 1
    end)
    print(await(depth(10000)) == 10000)]],
}) do
  TestDepth["test" .. name] = function()
    lu.assertEquals({ shell.run("local N = 1000000 " .. source) }, { "true\n", "", 0 })
  end
end
