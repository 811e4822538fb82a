-- For wrk, which has a Lua of its own.
local request = rawget(_G, "wrk")
request.method, request.body = "POST", ("x"):rep(1000)
request.headers["Content-Type"] = "text/plain"
