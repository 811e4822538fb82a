-- A key is a run as text: its version, profile and slack, and where it departs from the ordinary
-- run, as in v2n4-0.1-7.3, or v3n4r1-2.1 with resets. Version 1 has no replies or choices, and the
-- ordering rules of its time. Version 3 numbers more points, such as the network's, so a run that
-- meets none of those has a key of version 2.
local keys = { VERSION = 3, MOST_SLACK = 10000, MOST_RESETS = 1000 }

local LETTERS = { node = "n", node10 = "t", browser = "b" }
local MOST_PICKS = { 64, 1024, 1024 } -- by version
local MOST_NUMBER = (1 << 31) - 1

---@class loophost.Setting
---@field version integer
---@field profile string
---@field slack integer milliseconds by which the clock may slip in one run
---@field resets integer connections that may break in one run

--- What decides a run: { point, outcome, ... }, unless it has a style: see host/kit/choices.h.
---@class loophost.Plan
---@field [integer] integer
---@field style integer?
---@field ties table<integer, integer>? see crossings.lua

---@param setting loophost.Setting
---@param plan loophost.Plan
---@param version integer? an older one that gives the same run
---@return string
function keys.make(setting, plan, version)
  local head = ("v%d%s%d"):format(
    version or setting.version,
    LETTERS[setting.profile],
    setting.slack
  )
  if setting.resets > 0 then head = head .. "r" .. setting.resets end
  if plan.style then return ("%s~%d.%d.%d.%d"):format(head, plan.style, table.unpack(plan)) end
  return head .. ("-%d.%d"):rep(#plan // 2):format(table.unpack(plan))
end

--- Raises if it is no key of a known version.
---@param key any
---@param mayBeRandom boolean? as the key that the command gives one run of a search may be
---@return loophost.Setting, loophost.Plan
function keys.read(key, mayBeRandom)
  local version, letter, slack, resets, rest = tostring(key):match("^v(%d+)(%l)(%d+)r?(%d*)(.*)")
  version = tonumber(version)
  if version and not MOST_PICKS[version] then
    error(("the key '%s' is of another version of loophost: explore again"):format(key), 0)
  end
  local plan, isRandom = {}, mayBeRandom and rest and rest:find("^~")
  for digits in (rest or ""):gmatch("%d+") do
    plan[#plan + 1] = math.min(tonumber(digits) or 0, isRandom and math.maxinteger or MOST_NUMBER)
  end
  if isRandom then plan.style = table.remove(plan, 1) end
  slack = math.min(tonumber(slack) or 0, keys.MOST_SLACK)
  resets = version == 3 and math.min(tonumber(resets) or 0, keys.MOST_RESETS) or 0
  for profile in pairs(LETTERS) do
    local setting = { version = version, profile = profile, slack = slack, resets = resets }
    local fits = LETTERS[profile] == letter and #plan <= 2 * MOST_PICKS[version]
    if fits and keys.make(setting, plan) == key then return setting, plan end
  end
  error(("'%s' is not a key: one looks like v2n4-0.1"):format(tostring(key)), 0)
end

---@param profile string
---@return boolean
function keys.knowsProfile(profile) return LETTERS[profile] ~= nil end

---@param key string
---@return string
function keys.misfit(key)
  return ("the key '%s' does not fit: the program has changed, so explore again"):format(key)
end

return keys
