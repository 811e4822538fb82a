-- Works the page of --trace=FILE.html in headless Chromium. `make check-page` runs this, and
-- `make test` does not, as it needs no browser. CHROMIUM names the program.
local json = require("cjson")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local HARNESS = [[
<script>
const seen = [], texts = query => [...document.querySelectorAll(query)].map(e => e.textContent);
const key = key => dispatchEvent(new KeyboardEvent("keydown", { key }));
const click = id => document.getElementById(id).click();
const slide = value => Object.assign(document.getElementById("slider"), { value })
  .dispatchEvent(new Event("input"));
const look = () => seen.push({
  line: texts("#source .now").join(), phase: texts("#phases .now").join(),
  queues: texts(".row:has(.job)").join("|"), output: texts("#output").join(),
  cut: texts("#cut:not([hidden])").join(), images: document.images.length
});
%s;
document.documentElement.textContent = encodeURIComponent(JSON.stringify(seen));
</script>]]

--- What the page showed at each look() of `actions`.
local function visit(source, actions)
  local folder = shell.tempdir()
  local path = folder .. "/t.html"
  shell.run({ source = source, options = { "--clock=virtual", "--trace=" .. path } })
  shell.write(path, shell.read(path) .. HARNESS:format(actions))
  local line = "%s --headless --no-sandbox --user-data-dir=%s --dump-dom file://%s"
  local dom, err =
    shell.exec(line:format(os.getenv("CHROMIUM") or "chromium", folder, path), { timeout = 120 })
  local encoded = assert(dom:match(">(%%5B[^<]*)<"), err)
  return json.decode(
    (encoded:gsub("%%(%x%x)", function(x) return string.char(tonumber(x, 16)) end))
  )
end

TestPage = {}

function TestPage:testStepsByKeysButtonsAndSlider()
  local lines = { 'setTimeout(print, 5, "<img src=x>")', 'nextTick(print, "</script>")' }
  local seen = visit(
    table.concat(lines, "\r\n"),
    [[key("ArrowRight"); click("next"); look(); key("ArrowDown"); look(); click("job"); look();
      key("End"); look(); slide(3); click("back"); look(); key("Home"); key("ArrowLeft"); look()]]
  )
  local function view(line, phase, queues, output)
    return { line = line, phase = phase, queues = queues, output = output, cut = "", images = 0 }
  end
  local queued = view(lines[2], "main", "Runningmain script|Ticksline 2|Timersline 1 at 5 ms", "")
  lu.assertEquals(seen, {
    queued,
    view(lines[2], "main", "Runningtick from line 2|Timersline 1 at 5 ms", ""),
    view(lines[1], "timers", "Runningtimeout from line 1", "</script>\n"),
    view("", "", "", "</script>\n<img src=x>\n"),
    queued,
    view("", "main", "Runningmain script", ""),
  })
end

function TestPage:testSaysThatItWasCut()
  local seen = visit("for i = 1, 9000 do setTimeout(print, i, i) end", 'key("End"); look()')
  lu.assertStrContains(seen[1].cut, "cut after 5000 jobs")
  lu.assertStrContains(seen[1].queues, "and 3970 more")
end
