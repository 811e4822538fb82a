-- For wrk, which has a Lua of its own: headers such as a browser sends.
local headers = rawget(_G, "wrk").headers
headers["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
headers["Accept"] = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
headers["Accept-Language"] = "en-US,en;q=0.5"
headers["Accept-Encoding"] = "gzip, deflate, br, zstd"
headers["Connection"] = "keep-alive"
headers["Cookie"] = "theme=dark; visit=0123456789abcdef0123456789abcdef"
headers["Sec-Fetch-Dest"] = "document"
headers["Sec-Fetch-Mode"] = "navigate"
